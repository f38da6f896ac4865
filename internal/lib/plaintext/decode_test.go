package plaintext

import "testing"

func TestDecodeFollowsTheByteOrderMarkAndGuessesNothing(t *testing.T) {
	for saved, want := range map[string]string{
		"":                       "",
		"a":                      "a",
		"é\r\n":                  "é\r\n",
		"\ufeff":                 "",
		"\ufeffé":                "é",
		"\xff\xfe\xe9\x00\n\x00": "é\n",
		"\xfe\xff\x00\xe9\x00\n": "é\n",
		"\xff\xfe\xe9\x00\n":     "é\ufffd",
		"caf\xe9":                "caf\xe9",
		"a\x00b\x00":             "a\x00b\x00",
	} {
		if got := string(Decode([]byte(saved))); got != want {
			t.Errorf("%q: got %q, want %q", saved, got, want)
		}
	}
}
