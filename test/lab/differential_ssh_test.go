package lab

import (
	"slices"
	"testing"

	"hpcanary/test/harness"
)

const (
	// toLogin1 is a cluster of one login node, and viaSystemSSH the same through the system's ssh.
	toLogin1     = "login: {host: login1.lab.test, user: canary, key: keys/id, known_hosts: known}"
	viaSystemSSH = "login: {host: login1.lab.test, user: canary, key: keys/id, known_hosts: known, system_ssh: true}"
	withAgent    = "login: {host: login1.lab.test, user: canary, ssh_agent: /run/agent, known_hosts: known}"

	userSSH = "ssh -o UserKnownHostsFile=known "
	// plainSSH runs a command. In batch mode ssh does not even begin a dialogue, so talkingSSH leaves that mode.
	plainSSH   = userSSH + "login1.lab.test true"
	talkingSSH = userSSH + "-o BatchMode=no login1.lab.test true"
	agentSSH   = "SSH_AUTH_SOCK=/run/agent ssh -F /dev/null -o BatchMode=yes -o UserKnownHostsFile=known canary@login1.lab.test true"
)

// againstSSH has these functions for a site's scripts. On the server, sshd adds lines to its config, pam adds lines to the
// start of its PAM stack, and certify signs its host key. On the client, hold fills an ssh-agent with keys.
var againstSSH = comparison{
	host: "login1",
	reset: `[ -e /run/clean.tar ] || tar cPf /run/clean.tar /etc/{passwd,shadow,pam.d/sshd,ssh/authorized_keys.canary}
		tar xPf /run/clean.tar
		rm -f /etc/{nologin,ssh/lab.d/*,security/limits.d/lab.conf} /home/canary/.bashrc
		sshd() { printf '%s\n' "$@" >>/etc/ssh/lab.d/site.conf; }
		pam() { printf '%s\n' "$@" "$(</etc/pam.d/sshd)" >/etc/pam.d/sshd; }
		dialogue() { sshd 'KbdInteractiveAuthentication yes' "AuthenticationMethods $1"; }
		certify() {
			ssh-keygen -q -s keys/ca -I host -h "$@" keys/host_ed25519.pub
			sshd "HostCertificate $LAB/keys/host_ed25519-cert.pub"
		}
		[ -e keys/ca ] || for name in ca k{1..7}; do ssh-keygen -q -t ed25519 -N '' -f keys/$name; done`,
	apply: `pid=$(</run/sshd.pid); kill $pid; timeout 60 tail --pid=$pid -s .01 -f /dev/null; lab _start sshd`,
	prepare: `cp conf/known_hosts known
		trust_only_ca() { echo "@cert-authority *.lab.test $(<keys/ca.pub)" >known; }
		hold() {
			export SSH_AUTH_SOCK=/run/agent
			[ -e /run/agent ] || ssh-agent -a /run/agent >/dev/null
			ssh-add -qD
			(cd keys; ssh-add -q "$@")
		}`,
	tool:    plainSSH,
	cluster: toLogin1,
	check:   "kind: ssh, timeout: 1m",
}

// sshdSites hold for every release of sshd.
var sshdSites = []site{
	{name: "as installed", user: works},
	{name: "one try and one session", server: `sshd 'MaxAuthTries 1' 'MaxSessions 1' 'MaxStartups 1'`, user: works},
	{name: "a banner that speaks of accounts", user: works,
		server: `echo 'If your password has expired, or your account is locked, call us.' >/run/banner; sshd 'Banner /run/banner'`},
	{name: "nothing but commands", server: `sshd 'DisableForwarding yes' 'PermitTTY no' 'Compression no'`, user: works},
	{name: "new keys all the time", server: `sshd 'RekeyLimit 256'`, user: works},
	{name: "only AES-CTR", server: `sshd 'Ciphers aes256-ctr' 'MACs hmac-sha2-512'`, user: works},
	{name: "only UMAC", server: `sshd 'Ciphers aes256-ctr' 'MACs umac-128-etm@openssh.com'`,
		user: works, want: "unknown protocol", says: "system_ssh"},
	{name: "only sntrup761", server: `sshd 'KexAlgorithms sntrup761x25519-sha512@openssh.com'`,
		tool: userSSH + "-o KexAlgorithms=sntrup761x25519-sha512@openssh.com login1.lab.test true",
		user: works, want: "unknown protocol", says: "openssh.com for its key exchange; set system_ssh"},
	{name: "no session", server: `sshd 'MaxSessions 0'`, user: failsForAll, want: "fail refused session"},
	{name: "no try", server: `sshd 'MaxAuthTries 0'`, user: failsForAll, want: "fail auth"},
	{name: "only sftp", server: `sshd 'ForceCommand internal-sftp'`, user: failsForAll},
	{name: "a chroot that is missing", server: `sshd 'ChrootDirectory /missing'`, user: failsForAll},
	{name: "logins are closed", server: `echo 'All accounts are locked until noon' >/etc/nologin`,
		user: failsForAll, want: "fail nologin", says: "until noon"},
	{name: "the account is not listed", server: `sshd 'AllowUsers root'`, user: failsUnexplained, want: "fail auth"},
	{name: "only passwords", server: `sshd 'PasswordAuthentication yes' 'AuthenticationMethods password'`,
		user: failsForUs, want: "unknown mfa"},
	{name: "the account has no shell", server: `usermod -s /usr/sbin/nologin canary`,
		user: failsForUs, want: "unknown auth", says: "give it a shell"},

	{name: "two keys are needed", client: `hold k1 id`, cluster: withAgent, tool: agentSSH, user: works,
		server: `sshd 'AuthenticationMethods publickey,publickey'; cat keys/k1.pub >>/etc/ssh/authorized_keys.canary`},
	{name: "a second key is needed", server: `sshd 'AuthenticationMethods publickey,publickey'`, user: failsForUs, want: "unknown mfa"},
	{name: "the second of eight keys", client: `hold k1 id k{2..7}`, cluster: withAgent, tool: agentSSH, user: works},
	{name: "the last of eight keys", client: `hold k{1..7} id`, cluster: withAgent, tool: agentSSH,
		user: failsForUs, want: "unknown auth", says: "first 5 of our 8 keys"},
	{name: "the fifth key and four tries", server: `sshd 'MaxAuthTries 4'`, client: `hold k{1..4} id`, cluster: withAgent, tool: agentSSH,
		user: failsForUs, want: "unknown auth", says: "set key to the .pub file"},
	{name: "every key is refused", client: `hold k{1..3}`, cluster: withAgent, tool: agentSSH, user: failsUnexplained, want: "fail auth"},

	{name: "a host certificate", server: `certify -n other,login1.lab.test`, client: `trust_only_ca`, user: works},
	{name: "another host's certificate", server: `certify -n '*.other.test'`, client: `trust_only_ca`,
		user: failsForAll, want: "fail hostkey", says: "*.other.test"},
	{name: "an expired host certificate", server: `certify -n '*.lab.test' -V -2d:-1d`, client: `trust_only_ca`,
		user: failsForAll, want: "fail hostkey", says: "expired"},
	{name: "a host certificate signed with SHA-1", user: failsForAll, want: "fail hostkey", says: "SHA-1",
		server: `ssh-keygen -q -t rsa -b 2048 -N '' -f keys/old_ca; certify -s keys/old_ca -t ssh-rsa -n login1.lab.test`,
		client: `echo "@cert-authority * $(<keys/old_ca.pub)" >known`},
	{name: "a long comment in known_hosts", server: `certify -n login1.lab.test`, user: works,
		client: `echo "@cert-authority *.lab.test $(<keys/ca.pub) is the authority of the centre" >known`},
	{name: "a pattern in capitals", client: `echo "*.LAB.test $(<keys/host_ed25519.pub)" >known`, user: works},

	{name: "a quiet command", server: `sshd 'ChannelTimeout session*=3s' 'ClientAliveInterval 1'`, user: works,
		check: "kind: command, from: login, command: sleep 5",
		tool:  userSSH + "login1.lab.test 'for i in 1 2 3 4; do echo; sleep 1; done'"},
}

// pamSites need an sshd that was built with PAM, as Debian's is.
var pamSites = []site{
	{name: "the password has expired", server: `chage -d 1 -M 1 canary`, user: failsForUs, want: "unknown auth", says: "chage"},
	{name: "the password must be changed", server: `chage -d 0 canary`, check: "kind: command, from: login, command: 'true'",
		user: failsForUs, want: "unknown auth", says: "chage"},
	{name: "the password expired long ago", server: `chage -d 1 -M 1 -I 1 canary`, user: failsForUs, want: "unknown auth"},
	{name: "the password will expire", server: `chage -d "$(date +%F)" -M 3 -W 7 canary`, user: works},
	{name: "the account has expired", server: `chage -E 1 canary`, user: failsForUs, want: "unknown auth", says: "renew"},
	{name: "the account has expired, for the system's ssh", server: `chage -E 1 canary`, cluster: viaSystemSSH,
		user: failsForUs, want: "unknown auth", says: "renew"},
	{name: "the account has too many logins", server: `echo 'canary - maxlogins 0' >/etc/security/limits.d/lab.conf`,
		user: failsForUs, want: "unknown auth", says: "maxlogins"},
	{name: "the account has too many processes", server: `echo 'ulimit -u 1; /bin/true || exit' >/home/canary/.bashrc`,
		check: "kind: ssh, timeout: 4s", tool: "timeout 1 " + plainSSH, user: failsForUs, want: "unknown auth", says: "processes"},
	{name: "PAM refuses the account", server: `pam 'account requisite pam_deny.so'`, user: failsUnexplained, want: "fail auth"},
	{name: "PAM opens no session", server: `pam 'session requisite pam_deny.so'`, user: failsForAll, want: "fail exit", says: "PAM"},

	{name: "a dialogue without a question", tool: talkingSSH, user: works,
		server: `dialogue publickey,keyboard-interactive; pam 'auth sufficient pam_permit.so'`},
	{name: "a dialogue that only tells", tool: talkingSSH, user: works,
		server: `dialogue keyboard-interactive,publickey; pam 'auth optional pam_echo.so Welcome' 'auth sufficient pam_permit.so'`},
	{name: "a dialogue with a question", server: `dialogue publickey,keyboard-interactive`,
		user: failsForUs, want: "unknown mfa", says: "Password"},
	{name: "the second factor is down", server: `dialogue publickey,keyboard-interactive; pam 'auth requisite pam_deny.so'`,
		tool: talkingSSH, user: failsForAll, want: "fail auth"},
	{name: "a dialogue while logins are closed", tool: talkingSSH, user: failsForAll, want: "fail nologin", says: "Back at noon",
		server: `dialogue publickey,keyboard-interactive; pam 'auth sufficient pam_permit.so'; echo Back at noon >/etc/nologin`},
	{name: "the account is locked", tool: talkingSSH, user: failsForUs, want: "unknown auth", says: "locked",
		server: `dialogue publickey,keyboard-interactive
			lock='pam_faillock.so deny=1 dir=/run/locked nodelay'
			mkdir /run/locked
			pam "auth requisite $lock preauth" "auth requisite $lock authfail"`,
		client: talkingSSH + " || true"},
}

// currentSites need a current OpenSSH on both sides.
var currentSites = []site{
	{name: "a wildcard host certificate", server: `certify -n '*.lab.test'`, client: `trust_only_ca`, user: works},
	{name: "a host certificate that names no host", server: `certify`, client: `trust_only_ca`, user: failsForUs, want: "unknown hostkey"},
	{name: "only ML-KEM with X25519", server: `sshd 'KexAlgorithms mlkem768x25519-sha256'`, user: works},
	{name: "only sntrup761, for the system's ssh", server: `sshd 'KexAlgorithms sntrup761x25519-sha512'`,
		cluster: viaSystemSSH, user: works},
	{name: "only ML-KEM with P-256", server: `sshd 'KexAlgorithms mlkem768nistp256-sha256'`,
		tool: userSSH + "-o KexAlgorithms=+mlkem768nistp256-sha256 login1.lab.test true",
		user: works, want: "unknown protocol", says: "system_ssh"},
	{name: "another site's ML-DSA authority", user: works,
		client: `/run/openssh/bin/ssh-keygen -q -t mldsa44-ed25519 -N '' -f keys/pq
			printf '%s\n' "@cert-authority *.other.test $(<keys/pq.pub)" "@revoked * $(<keys/pq.pub)" >>known`},
	{name: "this site's ML-DSA authority", user: works, want: "unknown hostkey", says: "system_ssh",
		server: `/run/openssh/bin/ssh-keygen -q -t mldsa44-ed25519 -N '' -f keys/pq_ca
			/run/openssh/bin/ssh-keygen -q -s keys/pq_ca -I host -h -n login1.lab.test keys/host_ed25519.pub
			sshd "HostCertificate $LAB/keys/host_ed25519-cert.pub"`,
		client: `trust_only_ca; echo "@cert-authority *.lab.test $(<keys/pq_ca.pub)" >>known`,
		tool:   userSSH + "-o CASignatureAlgorithms=+ssh-mldsa44-ed25519@openssh.com login1.lab.test true"},
	{name: "a warning and a silent exit", server: `sshd 'KexAlgorithms curve25519-sha256' 'ForceCommand exit 254'`, cluster: viaSystemSSH,
		user: failsForAll, want: "fail exit", says: "status 254"},
	{name: "a warning and a notice", server: `sshd 'KexAlgorithms curve25519-sha256'; echo Back at noon >/etc/nologin`,
		cluster: viaSystemSSH, user: failsForAll, want: "fail nologin", says: `"Back at noon"`},
	{name: "no session, for the system's ssh", server: `sshd 'MaxSessions 0'`, cluster: viaSystemSSH, user: failsForAll},
	{name: "a quiet command, for the system's ssh", server: `sshd 'ChannelTimeout global=3s'`, cluster: viaSystemSSH, user: works,
		check: "kind: command, from: login, command: sleep 5"},
	{name: "connections are refused", server: `sshd 'RefuseConnection yes'`,
		user: failsForAll, want: "fail refused", says: "RefuseConnection"},
	{name: "a neighbour earns a penalty", server: `sshd 'PerSourcePenalties authfail:5m'`,
		client: userSSH + "nobody@login1.lab.test true || true\n" + "ssh -F /dev/null -o BatchMode=yes -o UserKnownHostsFile=known " +
			"-i keys/k1 canary@login1.lab.test true || true",
		user: failsUnexplained, want: "fail refused", says: "penalty on our address"},
}

func TestLabWeAgreeWithSSH(t *testing.T) {
	sites := pamSites
	if harness.IsSlowRun() { // otherwise only the current sshd gets these
		sites = slices.Concat(sshdSites, pamSites)
	}
	againstSSH.run(harness.NewLab(t), sites)
}

func TestLabWeAgreeWithACurrentSSH(t *testing.T) {
	againstSSH.run(harness.NewLab(t, harness.CurrentOpenSSH(t)), slices.Concat(sshdSites, currentSites))
}
