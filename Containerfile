FROM docker.io/library/rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package repin

FROM docker.io/library/debian:trixie-slim
# tini reaps the helpers that Git, SSH and GnuPG leave behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git gpg gpg-agent openssh-client tini \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/repin /usr/local/bin/repin
# SSH needs a user that /etc/passwd knows.
USER 65534:65534
ENV HOME=/tmp
ENTRYPOINT ["tini", "--", "repin"]
