# Run it with --security-opt seccomp=deploy/seccomp.json: the stock profile denies io_uring.
# It starts only with URINGMQ_ACL, client certificates or URINGMQ_ALLOW_ANONYMOUS=true: see docs/operations.md.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags '-s -w' -o /out/uringmq ./cmd/uringmq && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/uringmq /usr/local/bin/uringmq
COPY --from=build --chown=65532:65532 /out/data /var/lib/uringmq
COPY deploy/container.conf /etc/uringmq/broker.conf
USER 65532:65532
# The defaults are in a file, so that flags, variables and a file mounted in its place all win over them.
ENV PATH=/usr/local/bin URINGMQ_CONFIG=/etc/uringmq/broker.conf
WORKDIR /var/lib/uringmq
VOLUME /var/lib/uringmq
EXPOSE 8081 9876 10909 10911 10912 5557
ENTRYPOINT ["uringmq"]
CMD ["serve"]
