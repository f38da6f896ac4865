package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Browser is a headless Chromium, driven over WebDriver. It can resolve no name.
type Browser struct {
	t testing.TB
	// session is the URL of its WebDriver session.
	session string
}

// Screen is a window's width in pixels, and its colour scheme: light or dark.
type Screen struct {
	Width  int
	Scheme string
}

// The screens that pages are tried on.
var (
	Wide  = Screen{Width: 1440, Scheme: "light"}
	Phone = Screen{Width: 360, Scheme: "dark"}
)

// WebDriver's codes for the keys that Press takes.
const (
	KeyTab   = "\ue004"
	KeyEnter = "\ue007"
)

var chromiumFlags = []string{
	"--headless",
	"--disable-gpu",
	"--disable-quic",
	"--no-first-run",
	"--disable-background-networking",
	"--disable-component-update",
	"--disable-sync",
	"--disable-dev-shm-usage",
	"--hide-scrollbars",
	"--no-proxy-server",
	"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
}

// StartBrowser starts Chromium. Only one test of a package may have it at a time, since chromedriver binds
// only 127.0.0.1 and its port comes from the pid.
func (p *Prober) StartBrowser() *Browser {
	p.T.Helper()
	chromium := NeedsProgram(p.T, "chromium")
	port := 20000 + os.Getpid()%10000
	driver := fmt.Sprint("127.0.0.1:", port)
	p.Serve(driver, "chromedriver", fmt.Sprint("--port=", port))

	flags := append(slices.Clone(chromiumFlags), "--user-data-dir="+p.Dir+"/chromium")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	b := &Browser{t: p.T, session: "http://" + driver + "/session"}
	reply := b.post("", `{"capabilities": {"alwaysMatch": {
		"goog:chromeOptions": {"binary": `+toJSON(chromium)+`, "args": `+toJSON(flags)+`},
		"goog:loggingPrefs": {"browser": "SEVERE"},
		"timeouts": {"script": 180000}}}}`)
	session := Decode[struct{ SessionID string }](p.T, reply)
	b.session += "/" + session.SessionID
	p.T.Cleanup(b.quit)
	return b
}

// For returns the same browser for use in a subtest.
func (b *Browser) For(t testing.TB) *Browser {
	return &Browser{t: t, session: b.session}
}

func (b *Browser) quit() {
	request, _ := http.NewRequest(http.MethodDelete, b.session, nil)
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		_ = response.Body.Close()
	}
}

func toJSON[T string | []string](value T) string {
	text, _ := json.Marshal(value) // strings always encode
	return string(text)
}

// post sends a WebDriver command, and returns the value of its reply. Both are JSON.
func (b *Browser) post(route, request string) string {
	b.t.Helper()
	response, err := http.Post(b.session+route, "application/json", strings.NewReader(request))
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	var reply struct{ Value json.RawMessage }
	err = json.NewDecoder(response.Body).Decode(&reply)
	if err != nil || response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s: %v %s", route, err, reply.Value)
	}
	return string(reply.Value)
}

// devtools is post for a command of Chromium's own protocol.
func (b *Browser) devtools(command, params string) string {
	b.t.Helper()
	return b.post("/goog/cdp/execute", `{"cmd": `+toJSON(command)+`, "params": `+params+`}`)
}

// Eval returns the value of a JavaScript expression as text. In it, $ finds an element and $$ a list of them.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	const helpers = "const $ = q => document.querySelector(q), $$ = q => [...document.querySelectorAll(q)]; "
	script := helpers + "return String(" + expression + ")"
	reply := b.post("/execute/sync", `{"script": `+toJSON(script)+`, "args": []}`)
	return Decode[string](b.t, reply)
}

// Expect requires the value of an expression.
func (b *Browser) Expect(expression, want string) {
	b.t.Helper()
	got := b.Eval(expression)
	if got != want {
		b.t.Fatalf("%s: want %s, got %s", expression, want, got)
	}
}

// Text returns the text that the page shows.
func (b *Browser) Text() string {
	b.t.Helper()
	return b.Eval("document.body.innerText")
}

// Open loads a page. Every page must fit the screen's width, follow its colour scheme, load nothing from elsewhere,
// and break no rule of its content security policy.
func (b *Browser) Open(url string, screen Screen) {
	b.t.Helper()
	size := fmt.Sprintf(`{"width": %d, "height": 900, "deviceScaleFactor": 1, "mobile": false}`, screen.Width)
	b.devtools("Emulation.setDeviceMetricsOverride", size)
	scheme := `{"features": [{"name": "prefers-color-scheme", "value": ` + toJSON(screen.Scheme) + `}]}`
	b.devtools("Emulation.setEmulatedMedia", scheme)
	b.post("/url", `{"url": `+toJSON(url)+`}`)

	b.Expect("document.documentElement.scrollWidth <= innerWidth", "true")
	b.Expect("performance.getEntriesByType('resource').filter(e => !e.name.startsWith(location.origin)).length", "0")
	const isDark = `getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)[0] < 128`
	b.Expect(isDark, strconv.FormatBool(screen.Scheme == "dark"))

	type logEntry struct{ Source, Message string }
	log := b.post("/se/log", `{"type": "browser"}`)
	for _, entry := range Decode[[]logEntry](b.t, log) {
		if entry.Source != "network" { // a network error comes from a daemon that the test has stopped
			b.t.Fatalf("%s: %+v", url, entry)
		}
	}
}

// Press presses a key and lets it go.
func (b *Browser) Press(key string) {
	b.t.Helper()
	b.post("/actions", fmt.Sprintf(`{"actions": [{"type": "key", "id": "keys", "actions": [
		{"type": "keyDown", "value": %[1]s},
		{"type": "keyUp", "value": %[1]s}]}]}`, toJSON(key)))
}

// Screenshot writes a picture of the whole page into the folder HPCANARY_SCREENSHOTS, if that is set.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	folder := os.Getenv("HPCANARY_SCREENSHOTS")
	if folder == "" {
		return
	}
	reply := b.devtools("Page.captureScreenshot", `{"captureBeyondViewport": true}`)
	picture := Decode[struct{ Data []byte }](b.t, reply)
	err := os.WriteFile(filepath.Join(folder, name+".png"), picture.Data, 0o644)
	if err != nil {
		b.t.Fatal(err)
	}
}
