package mcp_test

import (
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand-run/errand/task"
)

func TestWorkRunsInTheClientsDirectoryAndEnvironment(t *testing.T) {
	r := newRig(t)
	to, project := r.Endpoint(), filepath.Join(r.Dir, "project")
	if err := os.MkdirAll(filepath.Join(project, "sub"), 0o700); err != nil {
		t.Fatal(err)
	}
	elsewhere := filepath.Join(r.Dir, "unused-root")
	for _, env := range [][]string{
		nil, {"ERRAND_URL=" + to.URL, "ERRAND_TOKEN=" + to.Token, "ERRAND_STATE_DIR=" + elsewhere},
	} {
		cmd := withEnv(r.Command("mcp"), append(env, "COLOUR=teal")...)
		cmd.Dir = project
		s := connect(t, &sdk.CommandTransport{Command: cmd})
		got := s.call("run_command", args{"command": "echo $COLOUR $PWD", "cwd": "sub", "waitSeconds": 60})
		if got.Result != "teal "+project+"/sub" {
			t.Errorf("got %+v", got)
		}
	}
	if _, err := os.Stat(elsewhere); err == nil {
		t.Error("with ERRAND_URL set, a local state root was made")
	}
	overHTTP(t, r).refuses("run_command", args{"command": "true", "cwd": "sub"}, "absolute")
}

func TestWorkOutlivesAClientThatKillsItsProcessGroup(t *testing.T) {
	r := newRig(t)
	cmd := r.Command("mcp")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	id := connect(t, &sdk.CommandTransport{Command: cmd}).call("run_command", args{"command": held}).TaskID
	r.Until(id, "the command runs", running)
	gateway := r.Gateway().PID
	if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	release(t, r)
	got := overStdio(t, r).call("wait_tasks", args{"taskIds": []string{id}})
	if got.Tasks[0].Result != "released" || r.Gateway().PID != gateway {
		t.Errorf("got %+v, from gateway %d after %d", got, r.Gateway().PID, gateway)
	}
}

func TestAClientThatHangsUpDuringAWaitLeavesOnlyItsWork(t *testing.T) {
	r := newRig(t)
	cmd := r.Command("mcp")
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	s := connect(t, &sdk.IOTransport{Reader: stdout, Writer: stdin})
	id := s.call("run_command", args{"command": held}).TaskID
	s.waiting(id)
	_ = stdin.Close()
	if err := cmd.Wait(); err != nil {
		t.Errorf("errand mcp: %v", err)
	}
	release(t, r)
	got := r.Wait(id)
	if got.Status != task.Succeeded {
		t.Errorf("got %+v", got)
	}
}

func TestAWaitOverStdioRidesOutACrash(t *testing.T) {
	r := newRig(t)
	s := overStdio(t, r)
	id := s.call("run_command", args{"command": held}).TaskID
	_, finish := s.waiting(id)
	r.KillGateway()
	release(t, r)
	got, refusal := finish()
	if !got.Done || got.Tasks[0].Result != "released" {
		t.Errorf("got %+v %s", got, refusal)
	}
}

func TestAClientOverHTTPCarriesOnAfterACrash(t *testing.T) {
	r := newRig(t)
	s := overHTTP(t, r)
	id := s.call("run_command", args{"command": held}).TaskID
	address, _ := url.Parse(r.Endpoint().URL)
	r.KillGateway()
	release(t, r)
	r.Env = append(r.Env, "ERRAND_LISTEN="+address.Host)
	r.Run("gateway", "start")
	got := s.call("wait_tasks", args{"taskIds": []string{id}})
	if got.Tasks[0].Result != "released" {
		t.Errorf("got %+v", got)
	}
}
