#include "onnx/ending.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::onnx {
namespace {

constexpr double kMaxTailShare = 0.01;

using Names = std::vector<std::string>;

// Lists the first few names.
std::string some_of(const Names& names, size_t most) {
  const size_t shown = std::min(names.size(), most);
  return join({names.begin(), names.begin() + static_cast<ptrdiff_t>(shown)}, ", ") +
         (shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

bool may_be_in_tail(const Node& node) {
  static const Names kOperators = split(
      "Abs Add And ArgMax ArgMin Atan Cast CastLike Ceil Clip Concat ConstantOfShape Conv Cos "
      "CumSum Div "
      "Dropout Equal Exp Expand Flatten Floor Gather GatherElements GatherND Greater "
      "GreaterOrEqual Identity Less LessOrEqual Log LogSoftmax MatMul Max MaxPool Min Mod Mul Neg "
      "NonMaxSuppression NonZero Not Or Pad Pow Range Reciprocal ReduceMax ReduceMean ReduceMin "
      "ReduceProd ReduceSum Relu Reshape Resize Round ScatterElements ScatterND Shape Sigmoid Sign "
      "Sin Size Slice "
      "Softmax Softplus Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Unsqueeze Where Xor",
      ' ');
  return std::ranges::count(kOperators, operator_of(node)) > 0;
}

bool has_weights(const Node& node) {
  return node.type.starts_with("Conv") || node.type == "MatMul" || node.type == "Gemm";
}

// Whether one axis has all the values, as class scores do.
bool is_flat(const View& view) {
  return view.shape().size() == view.shape().channels &&
         view.letters().find('?') == std::string::npos;
}

// Gives the outputs that are only reshaped their own layers. A classifier's softmax is left to the
// loss.
void settle_outputs(const File& file, Walk& walk) {
  std::vector<Activations*> scores;
  for (const Port& port : file.outputs) {
    if (walk.get_if<Activations>(port.name) == nullptr) {
      continue;
    }
    auto& x = std::get<Activations>(walk.values[port.name]);
    if (!x.hides_batch && !is_flat(x.view)) {
      const bool are_probabilities = x.are_probabilities;
      x = with_real_pixels(walk.draft, with_real_features(walk.draft, x));
      x.are_probabilities = are_probabilities;
    }
    if (is_flat(x.view) && (scores.empty() || x.view.shape() == scores[0]->view.shape())) {
      scores.push_back(&x);
    }
  }
  for (Activations* x : scores) {
    x->are_probabilities &= scores.size() < file.outputs.size() || x->view.shape().channels == 1;
  }
}

// A value that is reshaped out of the usual layouts gives way to the value that it came from.
bool can_end_at(const Walk& walk, std::string_view name) {
  const auto* x = walk.get_if<Activations>(name);
  if (x == nullptr || !walk.draft[x->layer].can_run || x->are_probabilities || x->hides_batch) {
    return false;
  }
  const auto maker = walk.makers.find(x->layer);
  return is_flat(x->view) || !x->view.image_layout().empty() ||
         (maker != walk.makers.end() && maker->second == name);
}

struct Tail {
  std::vector<const Node*> nodes;  // in order
  std::vector<GraphOutput> ends;
  Names cuts;  // the values that the tail reads
};

// Puts the ends in the order of the file's outputs that they feed, since the first gives the
// accuracy.
void sort_ends(const File& file, const Walk& walk, Tail& tail) {
  std::map<std::string_view, size_t> ranks;
  std::map<LayerId, size_t> layer_ranks;
  const auto lower = [&](std::string_view name, size_t rank) {
    ranks[name] = std::min(ranks.emplace(name, rank).first->second, rank);
    if (can_end_at(walk, name)) {
      size_t& own = layer_ranks.emplace(walk.get_if<Activations>(name)->layer, rank).first->second;
      own = std::min(own, rank);
    }
  };
  for (size_t i = 0; i < file.outputs.size(); ++i) {
    lower(file.outputs[i].name, i);
  }
  for (auto node = tail.nodes.rbegin(); node != tail.nodes.rend(); ++node) {
    size_t rank = file.outputs.size();
    for (const std::string_view name : (*node)->outputs) {
      rank = ranks.contains(name) ? std::min(rank, ranks[name]) : rank;
    }
    std::ranges::for_each((*node)->inputs, [&](std::string_view name) { lower(name, rank); });
  }
  std::ranges::stable_sort(tail.ends, {},
                           [&](const GraphOutput& end) { return layer_ranks.at(end.layer); });
}

Tail find_tail(const File& file, const Walk& walk) {
  std::set<std::string_view> open;
  std::set<LayerId> ended = {kInputLayer};
  Tail tail;
  const auto end_at = [&](std::string_view name) {
    if (const LayerId layer = walk.get_if<Activations>(name)->layer; ended.insert(layer).second) {
      tail.ends.push_back({layer, printable(name)});
    }
  };
  const auto is_open = [&](std::string_view name) {
    return !name.empty() && walk.get_if<Constant>(name) == nullptr && !can_end_at(walk, name);
  };
  for (const Port& port : file.outputs) {
    if (is_open(port.name)) {
      open.insert(port.name);
    } else if (can_end_at(walk, port.name)) {
      end_at(port.name);
    }
  }
  for (auto node = walk.nodes.rbegin(); node != walk.nodes.rend(); ++node) {
    if (std::ranges::any_of((*node)->outputs, [&](auto name) { return open.erase(name) > 0; })) {
      tail.nodes.push_back(*node);
      std::ranges::copy_if((*node)->inputs, std::inserter(open, open.end()), is_open);
    }
  }
  std::ranges::reverse(tail.nodes);
  std::set<std::string_view> cuts;
  for (const Node* node : tail.nodes) {
    for (const std::string_view name : node->inputs) {
      if (can_end_at(walk, name) && cuts.insert(name).second) {
        end_at(name);
        tail.cuts.push_back(quote(name));
      }
    }
  }
  for (const Port& port : file.outputs) {
    if (open.contains(port.name)) {
      refuse("no node gives its output {}", quote(port.name));
    }
  }
  sort_ends(file, walk, tail);
  return tail;
}

// The tail's shapes are not known, but no tensor in it has more values than went into it, unless a
// node repeats them. So this is an upper bound on its multiply-adds for one image.
double macs_of(const Tail& tail, const Walk& walk) {
  std::map<std::string_view, double> sizes;
  double macs = 0;
  for (const Node* node : tail.nodes) {
    double size = 0;
    const Constant* w = nullptr;
    for (const std::string_view name : node->inputs) {
      const auto* x = walk.get_if<Activations>(name);
      const double own = x != nullptr ? static_cast<double>(x->view.shape().size()) : sizes[name];
      size = node->type == "Concat" ? size + own : std::max(size, own);
      w = w != nullptr ? w : walk.get_if<Constant>(name);
    }
    if (node->type == "Expand" || node->type == "Tile" || node->type == "Resize") {
      size = size > 0 ? INFINITY : 0;
    } else if (has_weights(*node) && (w == nullptr || w->rank() == 0 || w->count() == 0)) {
      return INFINITY;
    } else if (has_weights(*node)) {
      const bool is_conv = node->type == "Conv" && w->rank() > 1;
      const bool is_on_the_left = walk.get_if<Constant>(node->inputs[0]) != nullptr;
      const double groups = is_conv ? std::max(node->number("group", 1), 1.0) : 1;
      const double inputs =
          groups * w->sizes[is_conv ? 1 : std::max(w->rank() - (is_on_the_left ? 1 : 2), 0)];
      const double uses = static_cast<double>(w->count()) / inputs;
      macs += size * uses;
      size *= groups * uses / inputs;
    }
    std::ranges::for_each(node->outputs, [&](std::string_view name) { sizes[name] = size; });
  }
  return macs;
}

// A softmax behind a failed node was never judged. With layer after layer behind it, it is no end.
void blame_inner_softmaxes(const Tail& tail, Walk& walk) {
  std::map<std::string_view, int> layers_after;
  for (auto node = tail.nodes.rbegin(); node != tail.nodes.rend(); ++node) {
    const int after = (*node)->outputs.empty() ? 0 : layers_after[(*node)->outputs[0]];
    for (const std::string_view name : (*node)->inputs) {
      layers_after[name] = std::max(layers_after[name], after + (has_weights(**node) ? 1 : 0));
    }
    if ((*node)->type == "Softmax" && after > 1) {
      walk.problems[*node] = "a softmax for attention or over splits is not supported";
    }
  }
}

// Nodes of one operator whose reasons differ only in their numbers share a line.
[[noreturn]] void refuse_tail(const Tail& tail, Walk& walk) {
  constexpr size_t kMaxLines = 12;
  struct Reason {
    std::string type, text;
    Names nodes{};
  };
  blame_inner_softmaxes(tail, walk);
  std::vector<Reason> reasons;
  std::map<std::string, size_t> places;
  for (const Node* node : tail.nodes) {
    const auto problem = walk.problems.find(node);
    if (problem == walk.problems.end()) {
      continue;
    }
    const Reason reason{printable(operator_of(*node).substr(0, 80)), problem->second};
    std::string key = reason.text;
    std::erase_if(key, [](char letter) { return letter >= '0' && letter <= '9'; });
    const size_t place = places.emplace(reason.type + key, reasons.size()).first->second;
    (place < reasons.size() ? reasons[place] : reasons.emplace_back(reason))
        .nodes.push_back(quote(node->name));
  }
  Names lines;
  Names others;
  for (const auto& [type, text, nodes] : reasons) {
    if (lines.size() == kMaxLines) {
      others.push_back(type);
    } else {
      lines.push_back(text.empty() ? fmt::format("{} is not supported: {}", type, some_of(nodes, 3))
                                   : fmt::format("{} {}: {}", type, some_of(nodes, 1), text));
    }
  }
  if (!others.empty()) {
    lines.push_back("and nodes of " + some_of(others, 40));
  }
  if (lines.empty()) {
    refuse("none of its outputs comes from a layer");
  }
  if (std::ranges::all_of(tail.nodes, [](const Node* node) { return may_be_in_tail(*node); })) {
    lines.emplace_back("They cannot be cut off, with 1% or more of the multiply-adds after them.");
  }
  refuse("these nodes cannot be run:\n  {}", join(lines, "\n  "));
}

std::string note_of(const Tail& tail, double share) {
  Names types;
  for (const Node* node : tail.nodes) {
    if (std::ranges::count(types, node->type) == 0) {
      types.emplace_back(node->type);
    }
  }
  return fmt::format(
      "The network is cut at {}. The tail after that is not timed: {} node{} ({}), with {} of the "
      "multiply-adds.",
      some_of(tail.cuts, 6), tail.nodes.size(), tail.nodes.size() == 1 ? "" : "s",
      some_of(types, 8), share > 0 ? fmt::format("at most {:.2g}%", 100 * share) : "none");
}

}  // namespace

Ending end_graph(const File& file, Walk& walk) {
  settle_outputs(file, walk);
  const Tail tail = find_tail(file, walk);
  const auto is_work = [&](const GraphOutput& end) { return walk.draft[end.layer].learns; };
  if (tail.ends.empty() ||
      !std::ranges::all_of(tail.nodes, [](const Node* node) { return may_be_in_tail(*node); }) ||
      (!tail.nodes.empty() && std::ranges::none_of(tail.ends, is_work))) {
    refuse_tail(tail, walk);
  }
  Ending ending{walk.draft.finish(tail.ends)};
  if (!tail.nodes.empty()) {
    const double macs = macs_of(tail, walk);
    const double share = macs > 0 ? macs / (macs + ending.graph.forward_macs()) : 0;
    if (!(share < kMaxTailShare)) {
      refuse_tail(tail, walk);
    }
    ending.note = note_of(tail, share);
  }
  return ending;
}

}  // namespace cnnbench::onnx
