version: "2"
run:
  tests: true
linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable: [errorlint, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    staticcheck:
      checks: [all]
    misspell:
      ignore-rules: [cancelled]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: var-naming
        - name: receiver-naming
        - name: indent-error-flow
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [staticcheck] # it knows only encoding/json v1's tag options
        text: "SA5008: .*unknown `embed` tag option"
    paths: [interop/node_modules]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
