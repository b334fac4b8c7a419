package shim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// The first process in a sandbox, its init, is this binary. It opens the sockets that the shim's
// proxy listens on, starts the work, and reports how that ended. When it exits, the kernel kills
// all else in the sandbox, and it exits if the shim dies.
//
// It is known by an argument and not by proc.EnvRole, because it must count as a part of the work.
const initArgument = "sandbox-init"

// The descriptors that an init inherits. The last is followed by the work's output and errors.
const initControlFD, initBinaryFD, initWorkInputFD = 3, 4, 5

// initRequest is what a shim asks of an init.
type initRequest struct {
	Argv []task.OSString `json:"argv"`
	Env  []task.OSString `json:"env"`
	Dir  task.OSString   `json:"dir"`
	Mark string          `json:"mark"`
	// Listen has the addresses to listen on, in the sandbox's network.
	Listen []string `json:"listen"`
}

// initReport is a line from an init. The first tells of the work's start, and the second of its end.
type initReport struct {
	Error     string   `json:"error,omitempty"`
	NoProgram bool     `json:"noProgram,omitempty"`
	Tighter   []string `json:"tighter,omitempty"`

	Status syscall.WaitStatus `json:"status"`
}

// missingProgramError is proc.ErrNoProgram in an init's words.
type missingProgramError string

func (e missingProgramError) Error() string { return string(e) }
func (missingProgramError) Unwrap() error   { return proc.ErrNoProgram }

func (r initReport) asError() error {
	if r.NoProgram {
		return missingProgramError(r.Error + " in the sandbox; open its directory with --sandbox-read")
	}
	return errors.New(r.Error)
}

func runSandboxInit() error {
	becomeSupervisor("errand-sandbox")
	_ = syscall.Close(initBinaryFD)
	var stdio []*os.File
	for fd := initWorkInputFD; fd < initWorkInputFD+3; fd++ {
		syscall.CloseOnExec(fd)
		stdio = append(stdio, os.NewFile(uintptr(fd), "stdio"))
	}
	if err := sandbox.RestrictSystemCalls(); err != nil {
		return fmt.Errorf("restrict its system calls: %w", err)
	}
	control, err := unixConnOf(os.NewFile(initControlFD, "socket"))
	if err != nil {
		return err
	}
	var request initRequest
	if err := json.NewDecoder(control).Decode(&request); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, control)
		os.Exit(1) // The shim has died.
	}()
	if err := sendListeners(control, request.Listen); err != nil {
		return err
	}

	reports := json.NewEncoder(control)
	spec := rundir.Spec{Dir: request.Dir}
	ps := newProcesses(proc.Process{}, spec, task.Strings(request.Env), request.Mark, func(proc.Process) {})
	work, err := ps.start(task.Strings(request.Argv), stdio...)
	if err != nil {
		return reports.Encode(initReport{Error: err.Error(), NoProgram: errors.Is(err, proc.ErrNoProgram)})
	}
	for _, file := range stdio {
		_ = file.Close()
	}
	_ = reports.Encode(initReport{Tighter: ps.tighter}) // A dead shim is noticed above.
	<-work.exited
	_ = reports.Encode(initReport{Status: work.status})

	// What the work left running gets the same time to finish as outside a sandbox.
	for !errors.Is(err, syscall.ECHILD) {
		_, err = syscall.Wait4(-1, nil, 0, nil)
	}
	return nil
}

// sendListeners passes listening sockets to the shim. They stay in the sandbox's network, so the
// shim accepts the work's connections with no process in between.
func sendListeners(control *net.UnixConn, addresses []string) error {
	var descriptors []int
	for _, address := range addresses {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
		if err != nil {
			return err
		}
		file, err := listener.(*net.TCPListener).File()
		_ = listener.Close()
		if err != nil {
			return err
		}
		defer file.Close()
		descriptors = append(descriptors, int(file.Fd()))
	}
	_, _, err := control.WriteMsgUnix([]byte{0}, syscall.UnixRights(descriptors...), nil)
	return err
}
