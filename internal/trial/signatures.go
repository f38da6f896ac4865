package trial

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/signature"
	"hpcanary/internal/store"
)

// Signed is what a signature is of.
type Signed string

// Either side may sign either.
const (
	SignedTerms  Signed = "terms"
	SignedBundle Signed = "bundle"
)

// Signature is one that fits what it signs.
type Signature struct {
	Of Signed `json:"of"`
	// Key is its fingerprint. Signers are the names that the allowed signers give it, if there are any.
	Key     string   `json:"key"`
	Signers []string `json:"signers"`
	// Recorded is when the trial first had it, by the record. FromStart means that this was at the trial's creation.
	Recorded  time.Time `json:"recorded,omitzero"`
	FromStart bool      `json:"from_start,omitempty"`
}

// AddSignatures takes those of the terms' file, as it lies on disk. It refuses one that does not fit that.
func (t *Terms) AddSignatures(file []byte, found []signature.File) error {
	for _, one := range found {
		if _, err := signature.Check(bytes.NewReader(file), one.Text); err != nil {
			return fmt.Errorf("the signature %s does not hold: %w; have it made again, or remove it", one.Path, err)
		}
		signed := store.TermsSignature{Signature: one.Text}
		if string(file) != t.Text {
			signed.File = file
		}
		t.signatures = append(t.signatures, signed)
	}
	return nil
}

func hasSignature(signatures []store.TermsSignature, wanted store.TermsSignature) bool {
	return slices.ContainsFunc(signatures, func(one store.TermsSignature) bool { return one.Signature == wanted.Signature })
}

// Signing is what the verifier of a bundle has, and asks, of its signatures.
type Signing struct {
	// OfBundle are those that lie beside it.
	OfBundle []signature.File
	// Allowed is nil if nobody is known. Otherwise it must have every signer.
	Allowed signature.Allowed
	// TermsBy must all have signed the terms.
	TermsBy []string
}

// Check refuses a bundle that has a signature which does not hold. With allowed signers it also refuses one
// that nobody vouches for, by a signature or by its digest, since anyone can take a signature away.
func (s Signing) Check(bundle io.ReadSeeker, record store.Trial, hasDigest bool) ([]Signature, error) {
	found, err := s.checkTerms(record)
	if err != nil {
		return nil, err
	}
	for _, name := range s.TermsBy {
		if !slices.ContainsFunc(found, func(one Signature) bool { return slices.Contains(one.Signers, name) }) {
			return nil, refuse("its terms have no signature of " + name)
		}
	}
	for _, file := range s.OfBundle {
		if _, err := bundle.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		one, err := s.check(SignedBundle, bundle, file.Text)
		if err != nil {
			return nil, refuse("the signature " + file.Path + " does not hold: " + err.Error())
		}
		found = append(found, one)
	}
	if s.Allowed != nil && len(s.OfBundle) == 0 && !hasDigest {
		return nil, refuse("nobody has signed it; put its signature beside it as FILE.sig, or give --digest")
	}
	return found, nil
}

func (s Signing) checkTerms(record store.Trial) ([]Signature, error) {
	found := []Signature{}
	current := record.Current()
	for _, signed := range current.Signatures {
		file := []byte(current.Terms)
		if signed.File != nil {
			if terms, err := ReadTerms(termsFile, signed.File); err != nil || terms.Text != current.Terms {
				return nil, refuse("a signature is of other terms than the trial's")
			}
			file = signed.File
		}
		one, err := s.check(SignedTerms, bytes.NewReader(file), signed.Signature)
		if err != nil {
			return nil, refuse("a signature of its terms does not hold: " + err.Error())
		}
		first := slices.IndexFunc(record.Revisions, func(revision store.Revision) bool { return hasSignature(revision.Signatures, signed) })
		one.Recorded = record.Revisions[first].At
		one.FromStart = first == 0
		found = append(found, one)
	}
	return found, nil
}

func (s Signing) check(of Signed, content io.Reader, armoured string) (Signature, error) {
	key, err := signature.Check(content, armoured)
	if err != nil {
		return Signature{}, err
	}
	found := Signature{Of: of, Key: key.Fingerprint(), Signers: append([]string{}, s.Allowed.Names(key, time.Now())...)}
	if s.Allowed != nil && len(found.Signers) == 0 {
		return found, fmt.Errorf("its key %s is not among the allowed signers, or is not valid now", found.Key)
	}
	return found, nil
}

// Describe is a sentence.
func (s Signature) Describe() string {
	who := "A key that has no name here"
	if len(s.Signers) > 0 {
		who = strings.Join(s.Signers, " or ")
	}
	sentence := fmt.Sprintf("%s signed the %s (%s)", who, s.Of, s.Key)
	switch {
	case s.FromStart:
		return sentence + ", and the trial began with that signature."
	case s.Of == SignedTerms:
		return sentence + ", but the trial has had that signature only since " + s.Recorded.UTC().Format("2006-01-02 15:04 MST") + "."
	}
	return sentence + "."
}
