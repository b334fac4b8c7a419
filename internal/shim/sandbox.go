package shim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/sandbox/proxy"
	"github.com/errand-run/errand/internal/util/hosts"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

const (
	// sandboxStartTimeout bounds the wait for a sandbox, whose mounts may hang on a network drive.
	sandboxStartTimeout = time.Minute
	// sandboxOwnProcesses counts bubblewrap and the sandbox's init, which are no part of the work.
	sandboxOwnProcesses = 2
)

// confinement starts each process of an attempt in a sandbox of its own, and is its proxy.
type confinement struct {
	policy  sandbox.Policy
	private sandbox.Private
	// conversation is the directory for the stores of the task's coding agent.
	conversation string
	hosts        *hostRequests

	// box is the latest sandbox, and stopProxy is set until that has ended.
	box       sandbox.Box
	stopProxy context.CancelFunc
	// notes tell of settings that the work tried to change.
	notes string
}

func (s *shim) newConfinement() *confinement {
	requests := &hostRequests{
		task:      s.dir.Task(),
		publisher: s.publisher,
		decisions: map[hosts.Target]*hostDecision{},
		recorded:  map[task.HostContact]bool{},
	}
	if s.spec.Sandbox.AskForHosts && s.spec.Agent != nil {
		requests.ask = s.askPerson
	}
	return &confinement{
		policy:       *s.spec.Sandbox,
		private:      s.dir.Task().Sandbox(),
		conversation: string(s.conversationDir()),
		hosts:        requests,
	}
}

// startConfined is startProgram for a process in a sandbox. The child that it returns is the work itself,
// whose end the sandbox's init reports. bubblewrap would turn a signal into an exit code.
func (ps *processes) startConfined(p program, path string, stdio []*os.File) (*child, error) {
	c := ps.confinement
	work := sandbox.Work{Program: path, Dir: ps.dir, Env: p.env, Private: c.private}
	allowed, optional := c.policy.Hosts, []string(nil)
	if p.isAgent {
		work.Conversation = c.conversation
		allowed, optional = slices.Concat(allowed, c.policy.Agent.Hosts), c.policy.Agent.OptionalHosts
	}
	box, err := c.policy.Prepare(work)
	if err != nil {
		return nil, err
	}
	ctx, stopProxy := context.WithCancel(context.Background())
	c.box, c.stopProxy = box, stopProxy

	rules := sandbox.ParseHosts(allowed)
	forwarded := loopbackTargets(rules)
	request := initRequest{
		Argv: task.OSStrings(p.argv), Dir: task.OSString(box.Dir), Mark: ps.mark,
		Env:    task.OSStrings(proc.Setenv(box.Env, proc.EnvLimits, ps.limits)),
		Listen: []string{"127.0.0.1:" + strconv.Itoa(sandbox.ProxyPort)},
	}
	for _, target := range forwarded {
		if strings.HasSuffix(target.Host, "localhost") {
			target.Host = "127.0.0.1"
		}
		request.Listen = append(request.Listen, target.String())
	}
	started, err := ps.startSandbox(box, request, stdio)
	if err != nil {
		ps.end(0)
		return nil, err
	}

	server := &proxy.Proxy{
		Allowed: rules, Ask: c.hosts.asker(ctx, sandbox.ParseHosts(optional)), Record: c.hosts.record,
		Lookup: net.DefaultResolver.LookupNetIP, Env: p.env,
	}
	go server.Serve(ctx, started.listeners[0])
	for i, target := range forwarded {
		go server.Forward(ctx, started.listeners[i+1], target)
	}
	return started.child, nil
}

// loopbackTargets returns the servers on the machine's loopback that rules allow, one for each port.
func loopbackTargets(rules []hosts.Rule) (targets []hosts.Target) {
	for _, rule := range rules {
		hasPort := func(t hosts.Target) bool { return t.Port == rule.Port }
		if rule.IsLoopback() && rule.Port != 0 && !slices.ContainsFunc(targets, hasPort) {
			targets = append(targets, rule.Target)
		}
	}
	return targets
}

// runningSandbox is a sandbox whose work has started.
type runningSandbox struct {
	child *child
	// listeners are inside it, in the order of initRequest.Listen.
	listeners []net.Listener
}

func (ps *processes) startSandbox(box sandbox.Box, request initRequest, stdio []*os.File) (*runningSandbox, error) {
	control, complaint, err := ps.startBubblewrap(box, stdio)
	if err != nil {
		return nil, fmt.Errorf("the sandbox cannot start: %w", err)
	}
	_ = control.SetDeadline(time.Now().Add(sandboxStartTimeout))
	_ = json.NewEncoder(control).Encode(request) // If this fails, so does the read.
	listeners, err := receiveListeners(control, len(request.Listen))
	reports := json.NewDecoder(control)
	var report initReport
	if err == nil {
		err = reports.Decode(&report)
	}
	switch {
	case err != nil:
		_ = control.Close()
		return nil, fmt.Errorf("the sandbox cannot start: %s", complaint(err))
	case report.Error != "":
		_ = control.Close()
		return nil, report.asError()
	}
	_ = control.SetDeadline(time.Time{})
	ps.tighter = report.Tighter

	work := &child{exited: make(chan struct{})}
	go func() {
		end := initReport{Status: syscall.WaitStatus(syscall.SIGKILL)} // If init dies, so does all else in there.
		_ = reports.Decode(&end)
		work.status = end.Status
		close(work.exited)
		_ = reports.Decode(&end) // This waits for init to exit. Closing sooner would make it.
		_ = control.Close()
	}()
	return &runningSandbox{child: work, listeners: listeners}, nil
}

// startBubblewrap starts a sandbox with this binary as its init, and returns a connection to that.
// If the connection fails, complaint gives what bubblewrap or init has printed.
func (ps *processes) startBubblewrap(
	box sandbox.Box, stdio []*os.File,
) (control *net.UnixConn, complaint func(error) string, err error) {
	ownEnd, initsEnd, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	defer initsEnd.Close()
	if control, err = unixConnOf(ownEnd); err != nil {
		return nil, nil, err
	}
	// The binary is passed open, since its path may be hidden in the sandbox or have been replaced.
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, nil, err
	}
	defer self.Close()
	var said lastLine
	stderr, err := newPump(&said)
	if err != nil {
		return nil, nil, err
	}
	defer stderr.start()

	bwrap := ps.confinement.policy.Bwrap
	argv := slices.Concat([]string{bwrap}, box.Args,
		[]string{"--chdir", "/", "/proc/self/fd/" + strconv.Itoa(initBinaryFD), Subcommand, initArgument})
	attr := syscall.ProcAttr{Dir: "/", Env: []string{"GOMAXPROCS=1"}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	for _, file := range slices.Concat([]*os.File{stderr.w, stderr.w, stderr.w, initsEnd, self}, stdio) {
		attr.Files = append(attr.Files, file.Fd())
	}
	_, err = ps.adopt(func() (int, error) { return syscall.ForkExec(bwrap, argv, &attr) })
	return control, func(cause error) string {
		stderr.finish()
		if said.String() == "" {
			return cause.Error()
		}
		return said.String()
	}, err
}

// unixConnOf takes over a socket's file.
func unixConnOf(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// receiveListeners reads the byte with which sendListeners passes its descriptors.
func receiveListeners(control *net.UnixConn, count int) (listeners []net.Listener, err error) {
	const descriptorSize = 4
	rights := make([]byte, syscall.CmsgSpace(count*descriptorSize))
	_, size, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("its init passed no sockets")
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	for _, fd := range descriptors {
		file := os.NewFile(uintptr(fd), "listener")
		listener, listenErr := net.FileListener(file)
		_ = file.Close()
		listeners, err = append(listeners, listener), errors.Join(err, listenErr)
	}
	return listeners, err
}

// finish cleans up after a sandbox whose processes have ended.
func (c *confinement) finish() {
	if c.stopProxy == nil {
		return
	}
	c.stopProxy()
	c.stopProxy = nil
	c.hosts.open.Wait()
	setAside, err := c.box.Finish()
	if len(setAside) > 0 {
		c.notes = joinNotes(c.notes, "the work wrote settings that would run outside its sandbox, which are now in "+
			strings.Join(setAside, ", "))
	}
	if err != nil {
		c.notes = joinNotes(c.notes, "the sandbox could not be cleaned up: "+err.Error())
	}
}
