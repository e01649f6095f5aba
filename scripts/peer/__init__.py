"""PyTorch as an outside judge of cnnbench. Only network, dump, repeat and step import it."""
