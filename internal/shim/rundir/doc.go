// Package rundir is the contract between a gateway and a shim: the files and the socket through which they speak.
//
// A gateway adopts the shims of older binaries, so fields are only ever added. The format's number rises only if an
// older gateway would misread the files. A gateway that meets a higher one calls the task's state unknown, and
// leaves it alone. This is format 1:
//
//	runs/TASK-ID/          mode 700
//	  env                  the caller's environment, NUL-separated; renamed to env.ended when the task ends
//	  private.json         the request, the webhook URL and the secrets in them, if the ledger has them masked
//	  stdin                the command's standard input, if it was given one
//	  payload              the body of the webhook that started it, if one did
//	  members.X.json       for a batch, the private.json of each of its tasks whose id starts with X
//	  secrets.json         other tasks' secrets that its output may hold, to be masked too
//	  journal              what a restore needs of the task's record
//	  reader.json          how far the caller that reads all output has read, if there is one
//	  results/NAME         the result of each task that this one needs; deleted when the task ends
//	  sandbox/             a sandbox's private home and /tmp; deleted when the task ends
//	  hosts.json           what was answered about the hosts that its sandbox asked for
//	  snapshots/           the user's checkout before and after a coding agent worked in it, as git objects
//	  1/                   one directory for each attempt
//	    spec.json          what to run; written by the gateway
//	    shim.sock          the shim's socket
//	    started            JSON lines: the boot id and the shim, then each process that it starts
//	    status.json        progress, permission requests, and an agent's mode, model and usage
//	    output.OFFSET      the log, in pieces named by their place in the stream
//	    output.OFFSET.streams
//	                       where that piece switches between standard output and error, if they are kept apart
//	    transcript.OFFSET  an agent's turn, in pieces like the log
//	    variables          the file $ERRAND_OUTPUT of a flow's step
//	    exit.json          the outcome, with a step's outputs
//
// # The order of writing
//
// The gateway syncs env, and then commits the task. It commits the start of an attempt, takes flock on the
// attempt's directory, and checks that there is no file started. It then writes spec.json, binds the socket, and
// starts the shim, which inherits the lock and the socket.
//
// The shim creates and syncs started, and only then runs anything. When the work has ended and its processes are
// gone, it syncs the log, then exit.json, and exits.
//
// # The order of reading
//
// Read started, then test the lock, then read exit.json. In that order, no step of a live shim can be mistaken for
// its death.
//
//	started  lock  exit.json  the attempt
//	any      any   yes        has ended
//	any      held  no         is alive
//	yes      free  no         is gone, and is never started again
//	no       free  no         has not begun; but without env the directory was deleted, and it is gone
//
// # Orders
//
// A connection to the socket carries one line of JSON. Each order may be repeated without harm. None needs to be
// durable, because the ledger holds cancels and answers, and a new gateway sends them again.
//
//	{"cancel": true}                                  stops the work
//	{"answer": {"approvalId", "decision", "reason"}}  answers a permission request, if it is still open
//	{"reply": {"id", "text"}}                         steers the agent if it can; status.json then lists the id
//	{"follow": "status"}, {"follow": "output"}        sends a byte at once, and another after each change
//
// # Batches
//
// A batch's tasks share the files in the directory of the batch's own task, so accepting them takes no sync for
// each. A task gets its directory as it starts, with a link to that env. Before it starts a shim, the gateway syncs
// runs/ and commits that the attempt is being launched. So a missing directory means "not begun" before that
// commit, and "gone" after it.
//
// # Continuations
//
// After a usage limit, or for a reply that could not steer it, a coding agent starts again within the same attempt.
// The ledger counts those times, and spec.json has the count as continuation. While that is behind the ledger's,
// the attempt has not begun, whatever else is in the directory. The gateway then deletes exit.json, status.json and
// started, syncs a new spec.json, and starts a shim, which adds to the same logs.
//
// # The reader
//
// The log is also the buffer for --wait. That keeps the disk bounded, lets a reader resume from an offset, and lets
// one on this machine read with no gateway in between. A task with a reader has reader.json before it is committed.
// While the reader is present, the shim drops no piece that ends after the reader's position. Rather than get over
// 64 MiB ahead, it stops reading the work's pipes. The log of a task that ends ahead of its reader can be 4 MiB
// over its limit, and as much again for its check.
//
// A reader on this machine is present while it holds flock on the file, and writes its own position. For any other,
// the gateway writes the position, and the reader is present for 30 seconds after that, unless it says that it is
// gone.
//
// With separateStreams, the work gets two pipes. A .streams file lists offsets, in 8 bytes each and big-endian. A
// piece starts as standard output, and changes its stream at each of them.
//
// # The journal
//
// After a commit, the gateway adds a line of JSON to journal: admitted with the task and its masked request, ended
// with its final record, and delivery when its delivery status changes after that. Only errand restore reads it,
// and a fleet keeps none. It is not synced, so a loss of power can take its last lines. The file started still
// tells that work has run, and spec.json what it was.
//
// # Sessions
//
// Every coding agent's task names a directory with conversation.json in agent.conversation. When spec.json also has
// agent.session, the agent is kept for the tasks that follow, under a keeper:
//
//	SESSION/             mode 700; the keeper holds flock on it
//	  shim.sock          the keeper's socket
//	  keeper.json        the boot id, the keeper and its version, the agent, its directory and the latest task
//	  secrets.json       the secrets of all the tasks that the agent has served
//	  keeper.log         the keeper's standard error
//	  conversation.json  the agent's session id, mode, model, effort and cost; synced before the first prompt
package rundir
