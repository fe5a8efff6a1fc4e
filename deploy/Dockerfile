# From the root of a checkout:
#   docker build -f deploy/Dockerfile -t mayfly .
#   docker run -p 7728:7728 -v "$PWD/config:/etc/mayfly:ro" -v mayfly:/var/lib/mayfly mayfly

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -o /out/mayfly ./cmd/mayfly

# Node is here for the stdio servers. Mayfly itself needs only CA certificates.
FROM node:22-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o node -g node /var/lib/mayfly
COPY --from=build /out/mayfly /usr/local/bin/mayfly
USER 1000:1000
WORKDIR /home/node

# Cloud Run and the like set PORT themselves.
ENV PORT=7728 MAYFLY_STATE=/var/lib/mayfly
EXPOSE 7728

# tini collects the processes that a dead server leaves behind.
ENTRYPOINT ["tini", "--", "mayfly"]
CMD ["serve", "--config", "/etc/mayfly/mcp.json"]
