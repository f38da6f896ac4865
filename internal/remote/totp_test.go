package remote

import "testing"

// The codes are those that RFC 6238 gives for its secret.
func TestTheCodesOfTheStandard(t *testing.T) {
	for seconds, want := range map[int64]string{59: "94287082", 1111111109: "07081804", 20000000000: "65353130"} {
		if got := codeOf([]byte("12345678901234567890"), seconds/30, 8); got != want {
			t.Errorf("at %d: want %s, got %s", seconds, want, got)
		}
	}
}
