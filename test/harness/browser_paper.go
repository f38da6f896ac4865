package harness

import (
	"fmt"
	"os"
	"path/filepath"
)

// LightPhone is for a page that is never dark.
var LightPhone = Screen{Width: Phone.Width, Scheme: "light"}

// OpenWithoutScripts is Open for a reader who has turned JavaScript off.
func (b *Browser) OpenWithoutScripts(url string, screen Screen) {
	b.t.Helper()
	b.devtools("Emulation.setScriptExecutionDisabled", `{"value": true}`)
	defer b.devtools("Emulation.setScriptExecutionDisabled", `{"value": false}`)
	b.Open(url, screen)
}

// LayOutForPrint gives the open page the style and the width that it has on A4, and requires that nothing runs over the edge.
// It writes a PDF into the folder HPCANARY_SCREENSHOTS, if that is set.
func (b *Browser) LayOutForPrint(name string) {
	b.t.Helper()
	const widthOfA4 = 680 // in pixels, without its margins
	size := fmt.Sprintf(`{"width": %d, "height": 900, "deviceScaleFactor": 1, "mobile": false}`, widthOfA4)
	b.devtools("Emulation.setDeviceMetricsOverride", size)
	b.devtools("Emulation.setEmulatedMedia", `{"media": "print"}`)
	b.Screenshot(name)
	if folder := os.Getenv("HPCANARY_SCREENSHOTS"); folder != "" {
		reply := b.devtools("Page.printToPDF", `{"preferCSSPageSize": true}`)
		document := Decode[struct{ Data []byte }](b.t, reply)
		err := os.WriteFile(filepath.Join(folder, name+".pdf"), document.Data, 0o644)
		if err != nil {
			b.t.Fatal(err)
		}
	}
	b.Expect("$$('table').filter(e => e.getBoundingClientRect().right > innerWidth + 1).map(e => e.parentNode.ariaLabel)", "")
	b.Expect("document.documentElement.scrollWidth <= innerWidth", "true")
}
