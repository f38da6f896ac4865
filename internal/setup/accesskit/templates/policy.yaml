# All that the account {{.User}} may do through hpcanary. What is not listed is refused and logged.
# It must lie at {{.PolicyPath}}, and only root may be able to change it.
{{- with .Policy}}
workdir: {{quote .Workdir}}
log: {{quote .Log}}
{{- if .Batch}}
batch: {{.Batch}}
{{- end}}
{{- if .Setup}}
setup: {{quote .Setup}}
{{- end}}

# Jobs. Their scripts are built by the agent. A list of arguments is allowed only as a whole.
default_queue: {{.DefaultQueue}}
queues: {{list .Queues}}
reservations: {{list .Reservations}}
batch_clusters: {{list .BatchClusters}}
{{- if .Parallel}}
parallel_environment: {{quote .Parallel}}
slots_per_node: {{.SlotsPerNode}}
{{- end}}
submit:{{range .Args}}
  - args: {{list .}}{{else}} []{{end}}
max_nodes: {{.MaxNodes}}
{{- if .RotationNodes}}
rotation_nodes: {{.RotationNodes}}
{{- end}}
max_time: {{seconds .MaxTime}}s

# Payloads.
paths: {{list .Paths}}
mounts: {{list .Mounts}}
max_file_size: {{.MaxFileSize}}B
max_fabric_size: {{.MaxFabricSize}}B
soak_cpus: {{.SoakCPUs}}
max_soak_memory: {{.MaxSoakMemory}}B
mpi_compilers: {{list .MPICompilers}}
mpi_launchers: {{list .MPILaunchers}}
lookups: {{list .Lookups}}
{{- if .Payloads}}
payloads: {{list .Payloads}}
{{- end}}
login_commands:{{range .LoginCommands}}
  - {{quote .}}{{else}} []{{end}}
job_commands:{{range .JobCommands}}
  - {{quote .}}{{else}} []{{end}}
{{- if .Journeys}}
# A journey is allowed only as a whole. Each line is one step, after the place where it runs.
journeys:{{range .Journeys}}
  - steps:{{range .}}
      - {{verbatim .}}{{end}}{{end}}
{{- end}}

# Rates. Cancelling one of its own jobs is never refused.
max_jobs: {{.MaxJobs}}
jobs_per_hour: {{.JobsPerHour}}
{{- if .RotationNodes}}
rotation_jobs_per_hour: {{.RotationJobsPerHour}}
{{- end}}
{{- if .RecordQueriesPerMinute}}
record_queries_per_minute: {{.RecordQueriesPerMinute}}
{{- end}}
calls_per_minute: {{.CallsPerMinute}}
requests_per_minute: {{.RequestsPerMinute}}
{{- end}}
