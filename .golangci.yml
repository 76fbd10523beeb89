version: "2"
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, revive, unconvert, unparam]
  settings:
    staticcheck:
      dot-import-whitelist:
        - github.com/gomlx/gomlx/core/graph # GoMLX's own idiom for maths
        - github.com/yatbox/yatbox/internal/testenv
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: unused-parameter
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T" }]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
