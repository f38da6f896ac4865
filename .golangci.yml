version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - dogsled
    - errorlint
    - exhaustive
    - funlen
    - gocritic
    - misspell
    - nilerr
    - nilnil
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        # Each outside library has one home. The demo's servers and the tests are exempt.
        ssh:
          files: ["!**/internal/remote/**", "!**/internal/demo/**", "!$test"]
          deny: [{pkg: golang.org/x/crypto, desc: use internal/remote}]
        dns:
          files: ["!**/internal/lookup/**", "!**/internal/demo/**", "!$test"]
          deny: [{pkg: github.com/miekg/dns, desc: use internal/lookup}]
        gocron:
          files: ["!**/internal/engine/**"]
          deny: [{pkg: github.com/go-co-op/gocron, desc: only the engine owns time}]
        metrics:
          files: ["!**/internal/output/**"]
          deny: [{pkg: github.com/VictoriaMetrics/metrics, desc: use internal/output}]
        mail:
          files: ["!**/internal/alert/**"]
          deny: [{pkg: github.com/wneessen/go-mail, desc: use internal/alert}]
        sqlite:
          files: ["!**/internal/store/**"]
          deny: [{pkg: modernc.org/sqlite, desc: use internal/store}]
        yaml:
          files: ["!**/internal/yamlfile/**"]
          deny: [{pkg: go.yaml.in/yaml, desc: use internal/yamlfile}]
    exhaustive:
      default-signifies-exhaustive: true
    funlen:
      lines: 70
      statements: 50
    misspell:
      locale: UK
      ignore-rules: [program, color, dialed, dialer, canceled, authorized, unauthorized, signaled, normalize]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - {name: exported, disabled: true} # an interface's methods are documented once, on the interface
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [hpcanary]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
