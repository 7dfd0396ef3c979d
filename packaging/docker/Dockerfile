# From the checkout's root: docker build --file packaging/docker/Dockerfile --tag penstock .

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /installed && scripts/notices.py > NOTICES

FROM debian:bookworm-slim
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/penstock
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /installed/bin/penstock /usr/local/bin/penstock
COPY --from=build /source/LICENSE /source/NOTICES /usr/share/doc/penstock/
USER 10001:10001
ENV PENSTOCK_LOG_DIRS=/var/lib/penstock
VOLUME /var/lib/penstock
EXPOSE 9092 9095
ENTRYPOINT ["penstock"]
CMD ["serve", "--listen=0.0.0.0:9092"]
