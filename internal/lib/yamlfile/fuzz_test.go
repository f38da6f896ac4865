package yamlfile

import "testing"

// FuzzFile checks that a file's Text, which a trial keeps as its terms, parses to the same values.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		"\ufeffa: &x {b: 99,5 %, c: [1, '\u00a0']}\r\nd:\u00a0{<<: *x}\r\n---\n",
		"\xff\xfea\x00:\x00 \x001\x00",
		"a: {cron: * 1}\n\tb: [n[1-4], ${X}]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse("f", data)
		if err != nil {
			return
		}
		digestOf := func(file *File) string {
			for _, key := range file.Root.Keys() {
				file.Root.Section(key).Finish()
				List(file.Root, key, Text)
			}
			return file.Root.Digest()
		}
		again, err := Parse("f", []byte(file.Text))
		if err != nil || digestOf(again) != digestOf(file) {
			t.Errorf("%q is read otherwise: %v", file.Text, err)
		}
	})
}
