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
	code, body := Fetch(t, url)
	if code != http.StatusOK {
		t.Fatalf("%s: %d, %s", url, code, body)
	}
	return body
}

// Fetch returns the status code and the body of a page.
func Fetch(t testing.TB, url string) (code int, body string) {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatalf("%s: %s, %v", url, response.Status, err)
	}
	return response.StatusCode, string(text)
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
