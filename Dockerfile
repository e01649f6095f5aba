# docker build -t cnnbench .
# docker run --rm --gpus all --shm-size=1g --ulimit memlock=-1 cnnbench validate
FROM debian:12 AS builder
# The modules: 12, 13, 12,13 or none. The build fetches their toolkits.
ARG CUDA=12,13
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git
COPY . /source
RUN /source/scripts/bundle --cuda="$CUDA" --out=/opt/cnnbench/

# docker build --target=folder --output=cnnbench-folder . gives the bundle itself.
FROM scratch AS folder
COPY --from=builder /opt/cnnbench /

FROM debian:12-slim
COPY --from=builder /opt/cnnbench /opt/cnnbench
# These tell NVIDIA's container runtime to lend the driver's CUDA and NVML libraries.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV PATH=/opt/cnnbench/bin:$PATH
WORKDIR /results
ENTRYPOINT ["cnnbench"]
