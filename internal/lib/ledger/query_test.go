package ledger

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestAnAnswerArrivesAsItWasSent(t *testing.T) {
	sent := Answer{SeesAll: true, OwnJobs: []string{"9"}}
	sent.Busy = []int64{1, 2}
	sent.Jobs = []Job{
		{ID: "7", Submit: 1, Start: 2, End: 3, User: "a", State: NodeFail, Nodes: "n[1-2] \"m\"", Width: 3, FailedNode: "n2"},
		{ID: "8", State: Completed},
	}
	text, _ := json.Marshal(sent)
	var got Answer
	if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v", got, err)
	}
}
