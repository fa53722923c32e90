version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: paths=source_relative
  - local: [go, run, connectrpc.com/connect/v2/cmd/protoc-gen-connect-go]
    out: .
    opt: paths=source_relative
  - local: ../clients/typescript/node_modules/.bin/protoc-gen-es
    out: ../clients/typescript/src/gen
    opt: [target=ts, import_extension=js, json_types=true]
