package harness

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"
)

// Get returns the body of a page, which must answer 200.
func Get(t testing.TB, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", url, response.Status, err)
	}
	return string(body)
}

// FetchJSON asks a server that may not be ready for a document, and reports whether it gave one.
func FetchJSON[T any](url string) (document T, ok bool) {
	response, err := http.Get(url)
	if err != nil {
		return document, false
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return document, false
	}
	err = json.NewDecoder(response.Body).Decode(&document)
	return document, err == nil
}
