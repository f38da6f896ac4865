package config

import (
	"crypto/tls"
	"errors"
	"regexp"

	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/yamlfile"
)

// Secrets reads the keys that name a secret or a certificate. It opens none of them, because only the commands
// that serve or send need them. It lists them instead, for Outputs.RejectUnreadable to try.
type Secrets struct {
	named []namedSecret
}

// namedSecret is a way to try one secret, with the key at which a failure is reported.
type namedSecret struct {
	section *yamlfile.Section
	key     string
	try     func() error
}

func (s *Secrets) tryLater(section *yamlfile.Section, key string, try func() error) {
	s.named = append(s.named, namedSecret{section: section, key: key, try: try})
}

// Secret says where a secret is.
type Secret = credential.Secret

// ReadSecret reads NAME_file or NAME_env, and rejects a secret that is written out under NAME.
func (s *Secrets) ReadSecret(section *yamlfile.Section, name string) Secret {
	secret, key := readFileOrVariable(section, name)
	if section.Has(name) {
		yamlfile.List(section, name, yamlfile.Text) // so that it is not reported as an unknown key too
		section.Reject(name, "a secret does not belong in the config; use "+name+"_file: FILE or "+name+"_env: VARIABLE")
	}
	if secret.IsSet() {
		s.tryLater(section, key, func() error {
			_, err := secret.Read()
			return err
		})
	}
	return secret
}

// readFileOrVariable reads NAME_file and NAME_env. The key that it returns is NAME_env if that is written, and otherwise NAME_file.
func readFileOrVariable(section *yamlfile.Section, name string) (secret Secret, key string) {
	fileKey := name + "_file"
	variableKey := name + "_env"
	secret = Secret{
		File:     yamlfile.Value(section, fileKey, section.LocalPath, ""),
		Variable: yamlfile.Value(section, variableKey, parseVariable, ""),
	}
	if !section.Has(variableKey) {
		return secret, fileKey
	}
	if section.Has(fileKey) {
		section.Reject(variableKey, fileKey+" is set too; keep one of the two")
	}
	return secret, variableKey
}

func parseVariable(text string) (string, error) {
	if !regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString(text) {
		return "", errors.New("it is not the name of a variable; write only the name, as in SMTP_PASSWORD")
	}
	return text, nil
}

// Account is a user with a password. Both are set, or neither.
type Account struct {
	User     string
	Password Secret
}

// ReadAccount reads user, with password_file or password_env.
func (s *Secrets) ReadAccount(section *yamlfile.Section) Account {
	account := Account{
		User:     yamlfile.Value(section, "user", yamlfile.Text, ""),
		Password: s.ReadSecret(section, "password"),
	}
	hasPassword := section.Has("password_file") || section.Has("password_env") || section.Has("password")
	if hasPassword {
		section.Require("user", "ops")
	} else if section.Has("user") {
		section.Reject("user", "it has no password; add password_file: FILE or password_env: VARIABLE")
	}
	return account
}

// Trust names a file or a hashed folder of certificate authorities. If it is empty, the system's are trusted.
type Trust string

// ReadTrust reads the key ca.
func (s *Secrets) ReadTrust(section *yamlfile.Section) Trust {
	trust := Trust(yamlfile.Value(section, "ca", section.LocalPath, ""))
	s.tryLater(section, "ca", func() error {
		_, err := trust.TLS()
		return err
	})
	return trust
}

// TLS returns a client's settings. It reads the authorities afresh at each call.
func (t Trust) TLS() (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if t == "" {
		return settings, nil
	}
	authorities, err := credential.ReadAuthorities(string(t))
	if err != nil {
		return nil, err
	}
	settings.RootCAs = authorities.Roots
	return settings, nil
}
