package ce

import (
	"testing"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/batch/contract"
	"hpcanary/internal/agent/batch/transcript"
)

var systems = contract.Systems{
	"arc":      func(t *testing.T, run transcript.RunFunc) batch.System { return replayARC(t, run) },
	"htcondor": func(t *testing.T, run transcript.RunFunc) batch.System { return replayHTCondor(t, run) },
}

func TestContract(t *testing.T) { contract.Test(t, systems) }

func FuzzWhatElementsAnswer(f *testing.F) {
	f.Add("htcondor", "$ condor_q\n"+`[{"ClusterId": -1, "JobBatchName": "`+transcript.JobName+`"}]`+"\n[rc=0]")
	f.Add("arc", `$ POST
[rc=500]
$ GET /jobs/..%2Fx/diagnose/status
ACCEPTED
[rc=200]
$ GET
<jobs><job><id>../x</id></job></jobs>
jobname=`+transcript.JobName+`
[rc=200]`)
	contract.Fuzz(f, systems)
}
