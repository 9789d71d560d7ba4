# One image for the server and the workers. Add your jobs' toolchains to a copy for the workers.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        adb bubblewrap ca-certificates curl git git-lfs iproute2 openssh-client slirp4netns \
    && rm -rf /var/lib/apt/lists/*

COPY . /usr/src/rigci
RUN pip install --no-cache-dir --constraint /usr/src/rigci/constraints.txt '/usr/src/rigci[postgres,s3]'

# A new volume takes the owner of the folder that it covers.
RUN useradd --create-home --uid 10001 rigci \
    && install --directory --owner rigci --group rigci --mode 700 \
        /var/lib/rigci/data /var/lib/rigci/seats /var/lib/rigci/work /home/rigci/.android

USER rigci
WORKDIR /home/rigci
EXPOSE 8700
CMD ["rigci", "--help"]
