version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        gpufault:
          files: ["**/gpufault/**"]
          deny:
            - {pkg: k8s.io, desc: gpufault must be usable without Kubernetes}
            - {pkg: sigs.k8s.io, desc: gpufault must be usable without Kubernetes}
        public:
          files: ["**/podfailure/**", "**/api/**"]
          deny:
            - {pkg: k8s.io/client-go, desc: the public packages import no client}
            - {pkg: sigs.k8s.io, desc: the public packages import no client}
    misspell:
      ignore-rules: [analyse]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Cause-and-remedy messages may run over several sentences.
      - {linters: [revive], text: error-strings}
formatters:
  enable: [gofmt, goimports]
  exclusions:
    generated: strict
  settings:
    goimports:
      local-prefixes: [github.com/gpuwarden/gpuwarden]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
