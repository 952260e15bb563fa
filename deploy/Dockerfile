# From the repository's root: docker build -f deploy/Dockerfile -t rollcall .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin rollcall

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home rollcall \
    && install -d -o rollcall -g rollcall -m 700 /var/lib/rollcall
COPY --from=build /src/target/release/rollcall /usr/local/bin/
USER 10001
ENV XDG_STATE_HOME=/var/lib
EXPOSE 7300
ENTRYPOINT ["rollcall"]
CMD ["serve", "/etc/rollcall/mcp.json", "--listen", "0.0.0.0:7300"]
