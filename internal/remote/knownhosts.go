package remote

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"hpcanary/config"
)

const (
	markerAuthority = "@cert-authority"
	markerRevoked   = "@revoked"
)

// knownHosts is the parsed known_hosts files. The library's reader is not used, because it takes only plain files,
// minds the case of names, and skips a damaged line that revokes a key.
type knownHosts struct {
	files   []string
	entries []hostEntry
	// damaged are the lines that are skipped, as FILE:LINE.
	damaged []string
}

// hostEntry is one line of known_hosts.
type hostEntry struct {
	marker string
	// hosts is a list of patterns, or one hashed name.
	hosts   string
	keyType string
	// key is nil if the built-in client does not know its type.
	key ssh.PublicKey
}

func watchKnownHosts(host config.SSHHost) *reloading[*knownHosts] {
	files := host.KnownHosts
	if files == nil {
		home, _ := os.UserHomeDir()
		defaults := []string{filepath.Join(home, ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"}
		files = slices.DeleteFunc(defaults, isMissing)
	}
	return &reloading[*knownHosts]{paths: files, build: func() (*knownHosts, error) { return loadKnownHosts(files) }}
}

func loadKnownHosts(files []string) (*knownHosts, error) {
	const fix = "; fill one with ssh-keyscan, and check its fingerprints with the site"
	if len(files) == 0 {
		return nil, badConfig("", "host keys are always verified, and there is no ~/.ssh/known_hosts; add known_hosts: FILE"+fix)
	}
	known := &knownHosts{files: files}
	for _, file := range files {
		text, err := readText(file)
		if err != nil {
			return nil, badConfig("known_hosts", err.Error()+fix)
		}
		for i, line := range strings.Split(string(text), "\n") {
			err := known.addLine(line, fmt.Sprintf("%s:%d", file, i+1))
			if err != nil {
				return nil, err
			}
		}
	}
	if len(known.entries) == 0 && len(known.damaged) > 0 {
		return nil, badConfig("known_hosts", known.damaged[0]+" cannot be read, and no other line has a key"+fix)
	}
	return known, nil
}

// addLine skips a damaged line as OpenSSH does, unless that line may revoke a key.
func (k *knownHosts) addLine(line, place string) error {
	line = strings.ReplaceAll(line, "\ufeff", "") // files that were joined keep their byte order marks
	words := strings.Fields(line)
	if len(words) == 0 || strings.HasPrefix(words[0], "#") {
		return nil
	}
	entry, isSound := parseHostEntry(words)
	hasOtherMarker := entry.marker != "" && entry.marker != markerAuthority
	switch {
	case isSound:
		k.entries = append(k.entries, entry)
	case hasOtherMarker || strings.Contains(line, markerRevoked):
		return badConfig("known_hosts", place+" is damaged, and skipping it could trust a revoked key; mend that line")
	default:
		k.damaged = append(k.damaged, place)
	}
	return nil
}

func parseHostEntry(words []string) (entry hostEntry, isSound bool) {
	if strings.HasPrefix(words[0], "@") {
		entry.marker = words[0]
		words = words[1:]
	}
	if len(words) < 3 || !slices.Contains([]string{"", markerAuthority, markerRevoked}, entry.marker) {
		return entry, false
	}
	entry.hosts = words[0]
	entry.keyType = words[1]
	encoded, err := base64.StdEncoding.DecodeString(words[2])
	startOfKey := ssh.Marshal(struct{ Type string }{Type: entry.keyType})
	if err != nil || !bytes.HasPrefix(encoded, startOfKey) {
		return entry, false
	}
	entry.key, err = ssh.ParsePublicKey(encoded)
	isKnownType := slices.Contains(offeredAlgorithms(true).HostKeys, entry.keyType)
	return entry, err == nil || !isKnownType
}

// isFor reports whether the line is about a name, which is in lower case and written as known_hosts has it.
func (e hostEntry) isFor(name string) bool {
	if hashed, isHashed := strings.CutPrefix(e.hosts, "|1|"); isHashed {
		encodedSalt, want, _ := strings.Cut(hashed, "|")
		salt, _ := base64.StdEncoding.DecodeString(encodedSalt) // a damaged salt matches no name
		hash := hmac.New(sha1.New, salt)
		hash.Write([]byte(name))
		return base64.StdEncoding.EncodeToString(hash.Sum(nil)) == want
	}
	isListed := false
	for pattern := range strings.SplitSeq(strings.ToLower(e.hosts), ",") {
		pattern, isExcluded := strings.CutPrefix(pattern, "!")
		matches := matchesPattern(pattern, name)
		if matches && isExcluded {
			return false
		}
		isListed = isListed || matches
	}
	return isListed
}

var onlyWildcards = strings.NewReplacer(`\`, `\\`, `[`, `\[`)

// matchesPattern knows OpenSSH's two wildcards, * and ?.
func matchesPattern(pattern, name string) bool {
	matches, _ := path.Match(onlyWildcards.Replace(pattern), name) // no pattern is malformed once it is escaped
	return matches
}

// isRevoked holds for every host, whichever names the line has.
func (k *knownHosts) isRevoked(key ssh.PublicKey) bool {
	return slices.ContainsFunc(k.entries, func(entry hostEntry) bool {
		return entry.marker == markerRevoked && entry.key != nil && sameKey(withoutCertificate(entry.key), key)
	})
}

func withoutCertificate(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}
