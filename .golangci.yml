version: "2"
linters:
  default: standard
  enable: [errorlint, gocritic, lll, misspell, revive, unconvert, unparam]
  settings:
    lll: { line-length: 120, tab-width: 4 }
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
    rules:
      - { linters: [lll], source: '`(json|doc|help|name|arg|cmd):"' } # A struct's tag can't be split.
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
