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
    - lll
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
        # The layers of docs/develop/architecture.md, from the top. Each rule keeps one layer from all files but its own and those above.
        setup:
          files: [&tests "!$test", &harness "!**/test/**", &cmd "!**/cmd/hpcanary/*", &setup "!**/internal/setup/**"]
          deny:
            - {pkg: hpcanary/internal/setup, desc: &upward imports point down}
        output:
          files: [*tests, *harness, *cmd, *setup, &output "!**/internal/output/**"]
          deny:
            - {pkg: hpcanary/internal/output, desc: *upward}
        status:
          files: [*tests, *harness, *cmd, *setup, *output, &status "!**/internal/status/**"]
          deny:
            - {pkg: hpcanary/internal/status, desc: *upward}
        trial:
          files: [*tests, *harness, *cmd, *setup, *output, *status, &trial "!**/internal/trial/**"]
          deny:
            - {pkg: hpcanary/internal/trial, desc: *upward}
        engine:
          files: [*tests, *harness, *cmd, *setup, *output, *status, *trial, &engine "!**/internal/engine/**"]
          deny:
            - {pkg: hpcanary/internal/engine, desc: *upward}
        probes:
          files: [*tests, *harness, *cmd, *setup, *output, *status, *trial, *engine, &probes "!**/probes/**"]
          deny:
            - {pkg: hpcanary/probes, desc: *upward}
        sweep:
          files: [*tests, *harness, *cmd, *setup, *output, *status, *trial, *engine, *probes, &sweep "!**/canary/{sweep,rotation}/**"]
          deny:
            - {pkg: hpcanary/canary/sweep, desc: *upward}
            - {pkg: hpcanary/canary/rotation, desc: *upward}
        canary:
          files: [*tests, *harness, *cmd, *setup, *output, *status, *trial, *engine, *probes, *sweep, &canary "!**/canary/**"]
          deny:
            - {pkg: hpcanary/canary, desc: *upward}
        transports-and-report:
          files: [*tests, *harness, *cmd, *setup, *output, *status, *trial, *engine, *probes, *sweep, *canary, &transports "!**/{internal/remote,internal/ce,internal/report}/**"]
          deny:
            - {pkg: hpcanary/internal/remote, desc: *upward}
            - {pkg: hpcanary/internal/ce, desc: *upward}
            - {pkg: hpcanary/internal/report, desc: *upward}
        store:
          files: [*tests, *harness, *cmd, *setup, *output, *status, *trial, *engine, *probes, *sweep, *canary, *transports, &store "!**/internal/store/**"]
          deny:
            - {pkg: hpcanary/internal/store, desc: *upward}
        health:
          files: [*tests, *harness, *cmd, *setup, *output, *status, *trial, *engine, *probes, *sweep, *canary, *transports, *store, &health "!**/internal/health/**"]
          deny:
            - {pkg: hpcanary/internal/health, desc: *upward}
        config:
          files: [*tests, *harness, *cmd, *setup, *output, *status, *trial, *engine, *probes, *sweep, *canary, *transports, *store, *health, &config "!**/config/**"]
          deny:
            - {pkg: hpcanary/config, desc: *upward}
        agent:
          files: [*tests, "**/internal/agent/**"]
          allow: [hpcanary/internal/agent, hpcanary/internal/lib, hpcanary/results]
          deny: [{pkg: hpcanary, desc: the cluster side imports only lib and results}]
          list-mode: lax
        lib:
          files: [*tests, "**/internal/lib/**"]
          allow: [hpcanary/internal/lib, hpcanary/results]
          deny: [{pkg: hpcanary, desc: lib imports only results}]
          list-mode: lax
        results:
          files: ["**/results/*"]
          allow: [hpcanary/results]
          deny: [{pkg: hpcanary, desc: other programs import results}]
          list-mode: lax
        # Each outside library has one home. The demo's servers and the tests are exempt.
        ssh:
          files: ["!**/internal/remote/**", "!**/internal/lib/signature/**", "!**/internal/setup/demo/**", "!$test"]
          deny: [{pkg: golang.org/x/crypto, desc: use internal/remote}]
        dns:
          files: ["!**/internal/agent/payload/**", "!**/internal/setup/demo/**", "!$test"]
          deny: [{pkg: github.com/miekg/dns, desc: use internal/agent/payload}]
        gocron:
          files: ["!**/internal/engine/**"]
          deny: [{pkg: github.com/go-co-op/gocron, desc: only the engine owns time}]
        metrics:
          files: ["!**/internal/output/metrics/**"]
          deny: [{pkg: github.com/VictoriaMetrics/metrics, desc: use internal/output/metrics}]
        mail:
          files: ["!**/internal/output/alert/**"]
          deny: [{pkg: github.com/wneessen/go-mail, desc: use internal/output/alert}]
        shell:
          files: ["!**/internal/agent/journey/**"]
          deny: [{pkg: mvdan.cc/sh, desc: use internal/agent/journey}]
        sqlite:
          files: ["!**/internal/store/**"]
          deny: [{pkg: modernc.org/sqlite, desc: use internal/store}]
        purego:
          files: ["!**/internal/agent/gpu/driver/**"]
          deny: [{pkg: github.com/ebitengine/purego, desc: it ends static linking}]
        driver:
          files: ["!**/cmd/hpcanary-gpu/**"]
          deny: [{pkg: hpcanary/internal/agent/gpu/driver, desc: it ends static linking}]
        yaml:
          files: ["!**/internal/lib/yamlfile/**"]
          deny: [{pkg: go.yaml.in/yaml, desc: use internal/lib/yamlfile}]
    exhaustive:
      default-signifies-exhaustive: true
    funlen:
      lines: 70
      statements: 50
    lll:
      line-length: 140
      tab-width: 4
    misspell:
      locale: UK
      ignore-rules: [program, armor, finalize, color, dialed, dialer, canceled, authorized, unauthorized, signaled, normalize, initialize, initialized]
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
