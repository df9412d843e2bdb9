version: "2"

run:
  build-tags: [system]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, usetesting, wastedassign]
  settings:
    revive:
      rules:
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: unused-parameter
        - name: var-naming

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
