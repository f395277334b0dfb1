version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    # These decide the shape of the public types: a change here breaks users.
    opt:
      - outputServices=nice-grpc
      - outputServices=generic-definitions
      - outputIndex=true
      - outputJsonMethods=false
      - useExactTypes=false
      - stringEnums=true
      - enumsAsLiterals=true
      - esModuleInterop=true
      - importSuffix=.js
