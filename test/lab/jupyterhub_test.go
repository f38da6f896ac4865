package lab

import (
	"strings"
	"testing"

	"hpcanary/internal/lib/process"
	"hpcanary/test/harness"
)

const hubToken = "0123456789abcdef0123456789abcdef"

const hubConfig = `c.JupyterHub.bind_url = "http://0.0.0.0:8000"
c.JupyterHub.spawner_class = "faults.Spawner"
c.JupyterHub.authenticator_class = "null"
c.Authenticator.allowed_users = {"canary"}
c.JupyterHub.services = [{"name": "prober", "api_token": "` + hubToken + `"}]
scopes = [scope + "!user=canary" for scope in ("servers", "read:servers", "access:servers")]
c.JupyterHub.load_roles = [{"name": "prober", "services": ["prober"], "scopes": scopes}]
c.Spawner.cmd = ["sh", "/run/hub/spawn"]
c.Spawner.http_timeout = 20
c.JupyterHub.tornado_settings = {"slow_spawn_timeout": 0, "slow_stop_timeout": 0}
`

// hubFaults are for the steps that no setting of the hub or the server can break.
const hubFaults = `import asyncio, os
from jupyterhub.spawner import SimpleLocalProcessSpawner
from notebook.services.contents.filemanager import FileContentsManager as Files

class Spawner(SimpleLocalProcessSpawner):
    async def poll(self):
        if os.path.exists("/run/hub/lost"):
            raise OSError("the node does not answer")
        return await super().poll()
    async def stop(self, now=False):
        while os.path.exists("/run/hub/stuck"):
            await asyncio.sleep(0.2)
        await super().stop(now)

class Forgets(Files):
    def save(self, model, path):
        return super().save({**model, "content": ""}, path)

class Keeps(Files):
    def delete_file(self, path):
        raise OSError("read-only file system")

class LosesItsNode(Files):
    def delete_file(self, path):
        open("/run/hub/lost", "w").close()
`

func TestSlowLabTheJourneyThroughARealJupyterHub(t *testing.T) {
	harness.NeedsProgram(t, "jupyterhub")
	l := harness.NewLab(t)
	l.Write("hub.py", hubConfig)
	l.Write("faults.py", hubFaults)
	l.Write("jupyter.token", hubToken)
	const hub = "http://10.77.0.10:8000"
	l.ConfigureChecks(example(t, "jupyterhub", "https://hub.example.org", hub, "wait: 5m", "wait: 25s", "50s", "15s"))
	l.Probe().Expect("jupyter", "fail refused hub")

	spawn := func(script string) { l.On("ctl", "mkdir -p /run/hub; echo "+process.Quote(script)+" >/run/hub/spawn") }
	const server = "PYTHONPATH=/run/hub exec jupyterhub-singleuser --allow-root "
	const withFiles = server + "--NotebookApp.contents_manager_class=faults."
	spawn(server)
	l.On("ctl", `cd /run/hub; cp $LAB/faults.py .
		PYTHONPATH=/run/hub NODE_PATH=/usr/share/nodejs setsid jupyterhub -f $LAB/hub.py >/var/log/hub.log 2>&1 </dev/null &`)
	harness.Eventually(t, "the hub to start", func() bool { return l.Try("ctl", "curl -sf localhost:8000/hub/health").Code == 0 })
	l.Probe().Expect("jupyter", "pass", "9 steps passed")
	for script, want := range map[string]string{
		"exit 1":                        "fail mismatch ready",
		server + "--notebook-dir=/proc": "fail mismatch save",
		withFiles + "Forgets":           "fail mismatch read",
		withFiles + "Keeps":             "fail mismatch delete",
		server + "--MappingKernelManager.default_kernel_name=gone": "fail mismatch kernel",
	} {
		spawn(script)
		l.Probe().Expect("jupyter", want)
		if left := l.On("ctl", "pgrep -f 'bin/jupyterhub-singleuse[r]' || true"); left != "" {
			t.Errorf("%s has left a server running", want)
		}
	}
	spawn(server)
	l.On("ctl", "touch /run/hub/stuck")
	l.Probe().Expect("jupyter", "fail mismatch stopped")
	l.On("ctl", "rm /run/hub/stuck")
	spawn(withFiles + "LosesItsNode")
	const askUser = "curl -sfH 'Authorization: token " + hubToken + "' localhost:8000/hub/api/users/canary"
	harness.Eventually(t, "the server to stop", func() bool { return strings.Contains(l.On("ctl", askUser), `"servers": {}`) })
	l.Probe().Expect("jupyter", "fail mismatch stop")
	l.Write("jupyter.token", "another-token")
	harness.Lacks(t, l.Probe().Expect("jupyter", "fail auth start").Message, "another-token")
}
