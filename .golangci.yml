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
        # The layers of docs/architecture.md. Each rule keeps one from all files but its own and those of the layers above.
        commands:
          files: ["!$test", &main "!**/cmd/hpcanary/*", &commands "!**/internal/{accesskit,demo,doctor,starter}/*"]
          deny:
            - {pkg: hpcanary/internal/accesskit, desc: &upward imports point down}
            - {pkg: hpcanary/internal/demo, desc: *upward}
            - {pkg: hpcanary/internal/doctor, desc: *upward}
            - {pkg: hpcanary/internal/starter, desc: *upward}
        outputs:
          files: ["!$test", *main, *commands, &outputs "!**/internal/{alert,output,push,web}/*"]
          deny:
            - {pkg: hpcanary/internal/alert, desc: *upward}
            - {pkg: hpcanary/internal/output, desc: *upward}
            - {pkg: hpcanary/internal/push, desc: *upward}
            - {pkg: hpcanary/internal/web, desc: *upward}
        running:
          files: ["!$test", *main, *commands, *outputs, &running "!**/internal/{engine,trial,watch}/*"]
          deny:
            - {pkg: hpcanary/internal/engine, desc: *upward}
            - {pkg: hpcanary/internal/trial, desc: *upward}
            - {pkg: hpcanary/internal/watch, desc: *upward}
        probing:
          files: ["!$test", *main, *commands, *outputs, *running, &probing "!**/internal/{canary,cost,decision,links,probes,remote,sshconfig,sweep,uplink}/*"]
          deny:
            - {pkg: hpcanary/internal/canary, desc: *upward}
            - {pkg: hpcanary/internal/cost, desc: *upward}
            - {pkg: hpcanary/internal/decision, desc: *upward}
            - {pkg: hpcanary/internal/links, desc: *upward}
            - {pkg: hpcanary/internal/probes, desc: *upward}
            - {pkg: hpcanary/internal/remote, desc: *upward}
            - {pkg: hpcanary/internal/sshconfig, desc: *upward}
            - {pkg: hpcanary/internal/sweep, desc: *upward}
            - {pkg: hpcanary/internal/uplink, desc: *upward}
        figures:
          files: ["!$test", *main, *commands, *outputs, *running, *probing, &figures "!**/internal/{archive,clue,coverage,health,ledger,report,store}/*"]
          deny:
            - {pkg: hpcanary/internal/archive, desc: *upward}
            - {pkg: hpcanary/internal/clue, desc: *upward}
            - {pkg: hpcanary/internal/coverage, desc: *upward}
            - {pkg: hpcanary/internal/health, desc: *upward}
            - {pkg: hpcanary/internal/ledger, desc: *upward}
            - {pkg: hpcanary/internal/report, desc: *upward}
            - {pkg: hpcanary/internal/store, desc: *upward}
        settings:
          files: ["!$test", *main, *commands, *outputs, *running, *probing, *figures, &settings "!**/internal/{config,outlet,rules}/*"]
          deny:
            - {pkg: hpcanary/internal/config, desc: *upward}
            - {pkg: hpcanary/internal/outlet, desc: *upward}
            - {pkg: hpcanary/internal/rules, desc: *upward}
        cluster:
          files: ["!$test", *main, *commands, *outputs, *running, *probing, &cluster "!**/internal/{agent,batch,lookup,payload}/*"]
          deny:
            - {pkg: hpcanary/internal/agent, desc: *upward}
            - {pkg: hpcanary/internal/batch, desc: *upward}
            - {pkg: hpcanary/internal/lookup, desc: *upward}
            - {pkg: hpcanary/internal/payload, desc: *upward}
        results:
          files: ["**/results/*"]
          deny: [{pkg: hpcanary/internal, desc: other programs import results}]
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
