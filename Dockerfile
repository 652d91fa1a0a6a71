FROM python:3.12-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends build-essential

# llama.cpp is built for a stated CPU, not for the one that builds the image. These cover x86 since
# 2013 and ARM servers since Graviton2. For an older CPU, pass other flags with --build-arg.
ARG X86_FLAGS="-DGGML_AVX=ON -DGGML_AVX2=ON -DGGML_FMA=ON -DGGML_F16C=ON -DGGML_BMI2=ON"
ARG ARM_FLAGS="-DGGML_CPU_ARM_ARCH=armv8.2-a+dotprod+fp16"
WORKDIR /src
COPY constraints.txt deploy/llama.cmake ./
# A layer of its own, so that a change to Reame does not compile llama.cpp again.
RUN python -m venv /opt/reame \
    && case "$(uname -m)" in x86_64) flags="$X86_FLAGS" ;; *) flags="$ARM_FLAGS" ;; esac \
    && CMAKE_ARGS="-DGGML_NATIVE=OFF $flags" CMAKE_BUILD_PARALLEL_LEVEL=2 \
       SKBUILD_CMAKE_DEFINE=CMAKE_PROJECT_llama_cpp_INCLUDE=/src/llama.cmake \
       /opt/reame/bin/pip install --no-cache-dir --constraint constraints.txt llama-cpp-python
COPY . .
RUN /opt/reame/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --no-create-home reame \
    && install -d -o reame -m 700 /data
COPY --from=build /opt/reame /opt/reame
ENV PATH="/opt/reame/bin:$PATH" REAME_HOME=/data
USER 10001
VOLUME /data
ENTRYPOINT ["reame"]
CMD ["--help"]
