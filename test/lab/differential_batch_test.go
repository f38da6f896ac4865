package lab

import (
	"testing"

	"hpcanary/test/harness"
)

// forBatchSites gives a site's script these functions: at runs a script on the hosts that match, profile adds a line to the
// account's start-up files, wrap puts a script in front of a command, and home moves the account's home.
const forBatchSites = `at() { [[ $(hostname) != $1 ]] || eval "$2"; }
	profile() { echo "$1" | tee -a /home/canary/{.bashrc,.profile} >/dev/null; }
	wrap() {
		mkdir -p /home/canary/bin
		printf '#!/bin/bash\n%s\n' "$2" | install -m 755 /dev/stdin /home/canary/bin/$1
		profile 'PATH=$HOME/bin:$PATH'
	}
	at login1 'rm -rf /home/canary/{.bashrc,.profile,bin} /mnt/scratch/canary/done'
	home() { install -d -o canary "$1"; sed -i "/^canary:/s|/home/canary[^:]*|$1|" /etc/passwd; }
	at login1 'home /home/canary'
	`

// plainJob has the user submit a script from scratch, and wait for the file that it leaves. The script is in $job.
func plainJob(submit string) string {
	return `ssh login1.lab.test patience=${patience:-60} bash -l <<-'END'
		cd /mnt/scratch/canary
		job=$PWD/job.sh
		printf '#!/bin/sh\n%s\n' "true && touch $PWD/done" >$job
		` + submit + ` || exit
		while ((SECONDS < patience)); do [ ! -e done ] || exit 0; sleep .1; done
		exit 1
		END`
}

const (
	fromLogin1 = "login: {host: login1.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts}, calls_per_minute: 600"
	// onTwoNodes is a check whose job launches work on its nodes.
	onTwoNodes = "kind: storage, from: compute, nodes: 2, " + onScratch
	// impatient is that check, and the user, at a site where no job will start.
	impatient, impatientUser = onTwoNodes + ", max_wait: 4s", "patience=4"
)

func viaSbatch(options string) string {
	return plainJob(`sed -i 's/^true/srun -N2 true/' $job; sbatch -N2 -t2 ` + options + ` $job`)
}

// againstSbatch has two more functions: conf adds lines to slurm.conf, and filter has the controller run Lua on each job.
var againstSbatch = comparison{
	host: "ctl login1 c1 c2",
	reset: forBatchSites + `conf() { printf '%s\n' "$@" >>conf/slurm.conf; }
		filter() {
			conf JobSubmitPlugins=lua
			echo "function slurm_job_submit(job) $1; return 0 end; function slurm_job_modify() return 0 end" >/etc/slurm/job_submit.lua
		}
		at 'c[12]' '[ -e /home/canary ] || umount /home'
		at ctl 'scancel -u canary; cp -n conf/slurm.conf /run/slurm.conf; cat /run/slurm.conf >conf/slurm.conf'`,
	apply: `at ctl 'cmp -s conf/slurm.conf /run/applied.conf || scontrol reconfigure; cp conf/slurm.conf /run/applied.conf
		scontrol update NodeName=c[3-4] State=DRAIN Reason=unused'`,
	tool:    viaSbatch(""),
	cluster: fromLogin1 + ", batch: slurm",
	check:   onTwoNodes,
}

// sitesOfAnyBatchSystem take the cluster's keys.
func sitesOfAnyBatchSystem(cluster string) []site {
	return []site{
		{name: "plain", user: works},
		{name: "a space in the workdir", cluster: cluster + ", workdir: '/home/canary/a b'", user: works},
		{name: "a percent sign in the home", server: `at login1 'home /home/canary/a%jb'`, user: works},
		{name: "a strict umask", server: `at login1 "profile 'umask 077'"`, user: works},
		{name: "1 GB of address space", server: `at login1 "profile 'ulimit -v 1000000'"`, user: works},
		{name: "300 MB of address space", server: `at login1 "profile 'ulimit -v 300000'"`,
			user: works, want: "unknown", says: "ulimit -v"},
	}
}

func TestLabWeAgreeWithSbatchOnAnAccountsSettings(t *testing.T) {
	againstSbatch.run(harness.NewLab(t), append(sitesOfAnyBatchSystem(againstSbatch.cluster), []site{
		{name: "no environment is exported", server: `at login1 "wrap sbatch 'exec /usr/bin/sbatch --export=NONE \"\$@\"'"`,
			tool: viaSbatch("--export=ALL"), user: works},
		{name: "the same by a variable", server: `at login1 "profile 'export SBATCH_EXPORT=NONE SLURM_EXPORT_ENV=NONE'"`,
			tool: plainJob("sbatch $job"), user: works},
		{name: "the variables of another job", tool: plainJob("sbatch $job"), user: works,
			server: `at login1 "profile 'export SLURM_MEM_PER_CPU=1 SLURM_MEM_PER_NODE=1 SLURM_CPU_BIND=mask_cpu:0x100'"`},
		{name: "a TMPDIR that is not there", server: `at login1 "profile 'export TMPDIR=/var/tmp/none/canary'"`, user: works},
		{name: "300 MB of address space in jobs", server: `at login1 "wrap sbatch 'ulimit -v 300000; exec /usr/bin/sbatch \"\$@\"'"`,
			tool: plainJob("sbatch $job"), user: works, want: "unknown agent", says: "ulimit -v"},
		{name: "no home on the nodes", server: `at 'c[12]' 'mount -t tmpfs none /home'`,
			cluster: againstSbatch.cluster + ", workdir: /mnt/scratch/canary/work", user: works},
	}...))
}

func TestLabWeAgreeWithSbatchOnAControllersSettings(t *testing.T) {
	const needsTasks = `at ctl "filter 'if job.num_tasks > 1e9 or job.min_mem_per_cpu == nil then
		slurm.log_user(\"give --ntasks and --mem-per-cpu\"); return slurm.ERROR end'"`
	const perCPU = "--ntasks=2 --mem-per-cpu=100M"
	againstSbatch.run(harness.NewLab(t), []site{
		{name: "a hidden partition", server: `at ctl "conf 'PartitionName=secret Nodes=c[1-2] Hidden=YES'"`,
			tool: viaSbatch("-p secret"), check: onTwoNodes + ", queue: secret", user: works},
		{name: "a filter moves the job", user: works,
			server: `at ctl "conf 'PartitionName=short Nodes=c[1-2]'; filter 'job.partition = \"short\"'"`},
		{name: "a filter renames the job", server: `at ctl "filter 'job.name = \"project_\" .. job.name'"`, user: works},
		{name: "a filter wants more", server: needsTasks, user: failsUnexplained, want: "fail rejected", says: "--mem-per-cpu"},
		{name: "and gets it", server: needsTasks, tool: viaSbatch(perCPU), user: works,
			check: onTwoNodes + ", args: [--ntasks=2, --mem-per-cpu=100M]"},
		{name: "jobs are forgotten at once", server: `at ctl "conf MinJobAge=2"`, user: works},
		{name: "a setting is there twice", server: `at ctl "conf KillWait=5"`, user: works},
		{name: "all is private", server: `at ctl "conf PrivateData=jobs,nodes,partitions,reservations,usage"`, user: works},
		{name: "the partition is down", server: `at ctl "conf 'PartitionName=shut Nodes=c[1-2] Default=YES State=DOWN'"`,
			check: impatient, env: impatientUser, user: failsForAll, want: "fail closed"},
		{name: "every job is held", server: `at ctl "filter 'job.priority = 0'"`,
			check: impatient, env: impatientUser, user: failsForAll, want: "fail rejected", says: "held"},
	})
}

func TestSlowPBSWeAgreeWithQsub(t *testing.T) {
	againstQsub := comparison{
		host:    "ctl login1",
		reset:   forBatchSites + `at ctl 'qmgr -c "set queue standard started=true,enabled=true"'`,
		tool:    plainJob("qsub -l select=2 -l place=scatter $job"),
		cluster: fromLogin1 + ", batch: pbs",
		check:   onTwoNodes,
	}
	set := func(setting string) string { return `at ctl 'qmgr -c "set queue standard ` + setting + `"'` }
	againstQsub.run(newPBSLab(t), append(sitesOfAnyBatchSystem(againstQsub.cluster), []site{
		{name: "the queue takes no jobs", server: set("enabled=false"), user: failsForAll, want: "fail closed"},
		{name: "the queue starts no jobs", server: set("started=false"),
			check: impatient, env: impatientUser, user: failsForAll, want: "fail closed"},
	}...))
}
