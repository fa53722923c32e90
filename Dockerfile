FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/ ./cmd/custody \
    && mkdir -p /writable/data /writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /writable/ /
COPY --from=build /out/custody /src/LICENSE /
USER 65532:65532
WORKDIR /data
VOLUME /data
# Beyond loopback, serve refuses to start without a certificate or --allow-plaintext.
ENV CUSTODY_DB=/data/custody.db CUSTODY_LISTEN=0.0.0.0:7480
EXPOSE 7480
ENTRYPOINT ["/custody"]
CMD ["serve"]
