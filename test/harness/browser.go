package harness

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// For gives the same browser for a subtest.
func (b *Browser) For(t testing.TB) *Browser {
	return &Browser{t: t, Session: b.Session}
}

// Browser is a headless Chromium, driven over WebDriver. It can resolve no name.
type Browser struct {
	t       testing.TB
	Session string
}

func (p *Prober) StartBrowser() *Browser {
	p.T.Helper()
	chromium, err := exec.LookPath("chromium")
	Needs(p.T, "chromium", err == nil)
	port := 20000 + os.Getpid()%10000 // chromedriver binds 127.0.0.1 only, so one test has it
	p.Serve(fmt.Sprint("127.0.0.1:", port), "chromedriver", fmt.Sprint("--port=", port))
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--disable-dev-shm-usage", "--hide-scrollbars", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + p.Dir + "/chromium",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	b := &Browser{p.T, fmt.Sprintf("http://127.0.0.1:%d/session", port)}
	var session struct{ SessionID string }
	b.call("", map[string]any{"capabilities": map[string]any{"alwaysMatch": map[string]any{
		"goog:chromeOptions": map[string]any{"binary": chromium, "args": args}, "goog:loggingPrefs": map[string]string{"browser": "SEVERE"}, "timeouts": map[string]int{"script": 180_000},
	}}}, &session)
	b.Session += "/" + session.SessionID
	p.T.Cleanup(func() {
		request, _ := http.NewRequest(http.MethodDelete, b.Session, nil)
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	})
	return b
}

func (b *Browser) call(route string, request, value any) {
	b.t.Helper()
	body, _ := json.Marshal(request)
	response, err := http.Post(b.Session+route, "application/json", bytes.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	var reply struct{ Value json.RawMessage }
	err = json.NewDecoder(response.Body).Decode(&reply)
	if err == nil && value != nil {
		err = json.Unmarshal(reply.Value, value)
	}
	if err != nil || response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s: %v %s", route, err, reply.Value)
	}
}

func (b *Browser) devtools(command string, params map[string]any, value any) {
	b.t.Helper()
	b.call("/goog/cdp/execute", map[string]any{"cmd": command, "params": params}, value)
}

// Eval gives a JavaScript expression's value as text.
func (b *Browser) Eval(expression string) (value string) {
	b.t.Helper()
	b.call("/execute/sync", map[string]any{"script": "const $ = q => document.querySelector(q), $$ = q => [...document.querySelectorAll(q)]; return String(" + expression + ")", "args": []int{}}, &value)
	return value
}

func (b *Browser) Expect(expression, want string) {
	b.t.Helper()
	if got := b.Eval(expression); got != want {
		b.t.Fatalf("%s: want %s, got %s", expression, want, got)
	}
}

// Screen is a window's width, and light or dark.
type Screen struct {
	width  int
	scheme string
}

var Wide, Phone = Screen{1440, "light"}, Screen{360, "dark"}

// Open requires of every page that it fits the width, loads nothing from elsewhere, and breaks no rule of its policy.
func (b *Browser) Open(url string, on Screen) {
	b.t.Helper()
	b.devtools("Emulation.setDeviceMetricsOverride", map[string]any{"width": on.width, "height": 900, "deviceScaleFactor": 1, "mobile": false}, nil)
	b.devtools("Emulation.setEmulatedMedia", map[string]any{"features": []map[string]string{{"name": "prefers-color-scheme", "value": on.scheme}}}, nil)
	b.call("/url", map[string]string{"url": url}, nil)
	b.Expect("document.documentElement.scrollWidth <= innerWidth", "true")
	b.Expect("performance.getEntriesByType('resource').filter(e => !e.name.startsWith(location.origin)).length", "0")
	b.Expect("getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/)[0] < 128", fmt.Sprint(on.scheme == "dark"))
	var log []struct{ Source, Message string }
	b.call("/se/log", map[string]string{"type": "browser"}, &log)
	for _, entry := range log {
		if entry.Source != "network" { // a daemon that a test has stopped
			b.t.Fatalf("%s: %+v", url, entry)
		}
	}
}

func (b *Browser) Press(key string) {
	b.t.Helper()
	b.call("/actions", map[string]any{"actions": []any{map[string]any{"type": "key", "id": "keys", "actions": []map[string]string{{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}}}}}, nil)
}

// Screenshot writes the whole page into the folder HPCANARY_SCREENSHOTS, if that is set.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	if folder := os.Getenv("HPCANARY_SCREENSHOTS"); folder != "" {
		var shot struct{ Data string }
		b.devtools("Page.captureScreenshot", map[string]any{"captureBeyondViewport": true}, &shot)
		picture, _ := base64.StdEncoding.DecodeString(shot.Data)
		if err := os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}
