package payload

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestEveryFieldOfATaskIsAPayload(t *testing.T) {
	for field := range reflect.TypeFor[Task]().Fields() {
		if field.Name != "Limit" && !field.Type.Implements(reflect.TypeFor[Payload]()) {
			t.Errorf("%s lacks a method of Payload", field.Name)
		}
	}
}

func TestATaskWithoutExactlyOnePayloadIsRefused(t *testing.T) {
	generous := &Grants{MaxTime: time.Hour, LoginCommands: []string{"true"}}
	for _, task := range []Task{
		{Limit: time.Second},
		{Limit: time.Second, Inventory: true, Command: &Command{Line: "true"}},
	} {
		if task.Validate(Where{}) == nil || task.Admit(generous, Where{}) == nil {
			t.Errorf("%+v was let through", task)
		}
	}
}

func TestAPayloadIsRefusedUntilItIsGranted(t *testing.T) {
	storage := Storage{Path: "/scratch/canary", Mount: "/scratch", Bytes: StorageBlock}
	where := Where{JobNodes: 2}
	for _, task := range []Task{
		{Storage: &storage},
		{Fabric: &Fabric{Transport: MPI, Bytes: 1, Compiler: "mpicc", Launcher: "srun"}},
		{Lookup: &Lookup{Name: "login.invalid", Type: "A"}},
		{Command: &Command{Line: "true"}},
		{Soak: &Soak{For: time.Minute, Mounts: []Storage{storage}, CPUs: AllCPUs}},
	} {
		grants := &Grants{MaxTime: time.Hour}
		if task.Admit(grants, where) == nil {
			t.Errorf("an empty policy allows %+v", task)
		}
		task.Grant(grants, where)
		if err := task.Admit(grants, where); err != nil {
			t.Errorf("its own grant does not allow %+v: %v", task, err)
		}
	}
}

func TestAKindWithoutKeysMustBeNamedInThePolicy(t *testing.T) {
	var grants Grants
	if err := grants.AdmitKind("uptime"); err == nil || !strings.Contains(err.Error(), "under payloads") {
		t.Errorf("got %v", err)
	}
	grants.GrantKind("uptime")
	if err := grants.AdmitKind("uptime"); err != nil {
		t.Error(err)
	}
}
