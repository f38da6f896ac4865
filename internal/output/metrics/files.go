package metrics

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/lib/wholefile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/status"
)

// checkmk writes a spool file whose name begins with its greatest age in seconds.
// Checkmk's agent ignores the file once it is older, so a dead daemon does not stay green.
func checkmk(to config.Checkmk) destination {
	sample := func(view status.View) batch {
		maxAge := int(4 * to.Every.Seconds())
		suffix := "_hpcanary_" + view.Plan.Config.Vantage
		name := strconv.Itoa(maxAge) + suffix
		text := output.CheckmkSpool(view, to.Host)
		send := func(context.Context) error {
			writeErr := writeReadable(to.Spool, name, text)
			removeErr := removeOldSpoolFiles(to.Spool, name, suffix)
			return errors.Join(writeErr, removeErr)
		}
		return batch{send: send}
	}
	return destination{name: "checkmk", every: to.Every, sample: sample}
}

// removeOldSpoolFiles removes the files that this prober wrote under another interval, and so under another name.
func removeOldSpoolFiles(folder, current, suffix string) error {
	entries, _ := os.ReadDir(folder) // the write has already reported what is wrong with the folder
	var failures []error
	for _, entry := range entries {
		isOurs := strings.TrimLeft(entry.Name(), "0123456789") == suffix
		if isOurs && entry.Name() != current {
			err := os.Remove(filepath.Join(folder, entry.Name()))
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// publicFiles writes the public page and its JSON, for another web server to serve.
func publicFiles(folder string) destination {
	sample := func(view status.View) batch {
		var page, document bytes.Buffer
		public := web.NewPublic(view)
		renderErr := errors.Join(public.WritePage(&page, true), output.WriteJSON(&document, public))
		send := func(context.Context) error {
			folderErr := os.MkdirAll(folder, 0o755)
			if renderErr != nil || folderErr != nil {
				return errors.Join(renderErr, folderErr)
			}
			documentErr := writeReadable(folder, "status.json", document.Bytes())
			pageErr := writeReadable(folder, "index.html", page.Bytes())
			return errors.Join(documentErr, pageErr)
		}
		return batch{send: send}
	}
	return destination{name: "public files", every: web.PublicEvery, sample: sample}
}

// writeReadable replaces a file in one step, with one that other users may read whatever the umask.
func writeReadable(folder, name string, content []byte) error {
	return wholefile.Write(filepath.Join(folder, name), func(file *os.File) error {
		_, err := file.Write(content)
		return errors.Join(err, file.Chmod(0o644))
	})
}
