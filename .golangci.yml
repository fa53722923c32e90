version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - unconvert
  settings:
    # A package imports only the layers below it, which docs/architecture.md lists.
    depguard:
      rules:
        below-the-engine:
          files: ["**/internal/record/*.go", "**/internal/fault/*.go", "**/internal/retry/*.go", "**/internal/background/*.go", "**/internal/codec/*.go", "!$test"]
          deny:
            - {pkg: github.com/custody/custody/internal/engine, desc: it is a higher layer}
        below-the-committer:
          files: ["**/internal/record/*.go", "**/internal/engine/*.go", "**/internal/batch/*.go", "**/postgres/*.go", "**/sqlite/*.go", "!$test"]
          deny:
            - {pkg: github.com/custody/custody/internal/write, desc: it is a higher layer}
            - {pkg: github.com/custody/custody/internal/lease, desc: it is a higher layer}
            - {pkg: github.com/custody/custody/internal/core, desc: it is a higher layer}
        committer:
          files: ["**/internal/write/*.go", "!$test"]
          deny:
            - {pkg: github.com/custody/custody/internal/lease, desc: it is a higher layer}
            - {pkg: github.com/custody/custody/internal/core, desc: it is a higher layer}
        below-transactions:
          files: ["**/internal/write/*.go", "**/internal/lease/*.go", "**/internal/core/*.go", "**/internal/schema/*.go", "**/internal/codec/*.go", "!$test"]
          deny:
            - {pkg: github.com/custody/custody/internal/txn, desc: it is a higher layer}
            - {pkg: github.com/custody/custody/internal/session, desc: it is a higher layer}
        library:
          files: ["**/internal/write/*.go", "**/internal/lease/*.go", "**/internal/core/*.go", "**/internal/schema/*.go", "**/internal/codec/*.go", "**/internal/txn/*.go", "**/internal/session/*.go", "!$test"]
          deny:
            - {pkg: github.com/custody/custody/internal/admin, desc: the library links no tools}
            - {pkg: github.com/custody/custody/internal/auth, desc: the library links no tools}
            - {pkg: github.com/custody/custody/internal/console, desc: the library links no tools}
            - {pkg: github.com/custody/custody/internal/dump, desc: the library links no tools}
            - {pkg: github.com/custody/custody/internal/server, desc: the library links no tools}
            - {pkg: github.com/custody/custody/internal/testing, desc: the library links no tools}
        above-the-core:
          files: ["$all", "!$test", "!**/internal/write/*.go", "!**/internal/lease/*.go", "!**/internal/core/*.go"]
          deny:
            - {pkg: github.com/custody/custody/internal/batch, desc: commit and load through the core}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^engine\.(Group|Op|Batch)$
          msg: only internal/write builds what an engine commits
    errorlint:
      # %v is how an error is kept out of the chain on purpose.
      errorf: false
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [forbidigo]
        path: (^|/)(internal/(write|batch|engine|testing)|postgres|sqlite|custodytest)/|_test\.go$

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
