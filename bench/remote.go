package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/custody/custody/proto/custody/v1"
	"github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

const (
	remoteCallers = 512
	remoteBatch   = 500 // saves in a call
	remoteCalls   = 4   // such calls in flight
)

// checkout returns the folder of Custody's module.
func checkout(ctx context.Context) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/custody/custody").Output()
	if err != nil {
		return "", fmt.Errorf("the network rows must run in the bench folder, with go on the PATH: %w", err)
	}
	return strings.TrimSpace(string(root)), nil
}

// command returns the path of the custody command, which it builds once in a run.
func (l *lab) command(ctx context.Context) (string, error) {
	path := filepath.Join(l.dir, "custody.exe")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	root, err := checkout(ctx)
	if err != nil {
		return "", err
	}
	out, err := exec.CommandContext(ctx, "go", "build", "-C", root, "-o", path, "./cmd/custody").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building the custody command: %w\n%s", err, out)
	}
	return path, nil
}

// serving is what custody serve prints when it starts.
type serving struct{ URL, Token string }

// serve starts custody serve on the site.
func serve(ctx context.Context, s *site) (*serving, error) {
	path, err := s.command(ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, "serve", "--json", "--listen", "127.0.0.1:0", "--log-level", "error")
	cmd.Env, cmd.Stderr = []string{"CUSTODY_DB=" + s.url}, os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.onClose(func() error {
		err := cmd.Process.Kill()
		_ = cmd.Wait() // it reports only the kill
		return err
	})
	at := new(serving)
	if err := json.NewDecoder(out).Decode(at); err != nil {
		return nil, fmt.Errorf("custody serve did not start: %w", err)
	}
	return at, nil
}

// A caller posts binary Connect requests over HTTP/1.1. It does no more than it must, since it shares the server's cores.
type caller struct {
	*serving
	transport *http.Transport
}

func (at *serving) dial(s *site) caller {
	transport := &http.Transport{MaxIdleConnsPerHost: remoteCallers, DisableCompression: true}
	s.onClose(func() error {
		transport.CloseIdleConnections()
		return nil
	})
	return caller{at, transport}
}

func (c caller) call(ctx context.Context, procedure string, request, reply proto.Message) error {
	body, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+procedure, bytes.NewReader(body))
	if err != nil {
		return err
	}
	r.Header = http.Header{"Authorization": {"Bearer " + c.Token}, "Content-Type": {"application/proto"}}
	response, err := c.transport.RoundTrip(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	} else if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %.500s", response.Status, body)
	}
	return proto.Unmarshal(body, reply)
}

// A remote is a game server that holds its sessions through custody serve.
type remote struct {
	memory[character]
	client caller
	leases []string
	verify func(context.Context) error
}

func openRemote(ctx context.Context, s *site, n int) (*remote, error) {
	local, err := freeRealm(ctx, s, usual, n)
	if err != nil {
		return nil, err
	}
	r := &remote{memory: newMemory(usual, n), leases: make([]string, n), verify: local.verify}
	r.ledger = local.ledger
	at, err := serve(ctx, s)
	if err != nil {
		return nil, err
	}
	r.client = at.dial(s)
	// The lease outlasts the row, so there is no need to renew it.
	request, holder := &pb.RegisterHolderRequest{Name: "bench", LeaseMs: int32(time.Hour.Milliseconds())}, new(pb.RegisterHolderResponse)
	if err := r.client.call(ctx, custodyv1connect.CustodyServiceRegisterHolderProcedure, request, holder); err != nil {
		return nil, err
	}
	return r, parallel(ctx, n, callers, func(ctx context.Context, i int) error {
		claim := new(pb.ClaimResponse)
		err := r.client.call(ctx, custodyv1connect.CustodyServiceClaimProcedure, &pb.ClaimRequest{
			RequestId: r.ids[i], Holder: holder.Holder, Kind: kindName, Id: r.ids[i], Schema: new(int32),
		}, claim)
		r.leases[i], r.versions[i] = claim.GetLease(), claim.GetRecord().GetVersion()
		return err
	})
}

// save changes a run of sessions and commits each by itself, in one call.
func (r *remote) save(ctx context.Context, from, to int) error {
	request := &pb.CommitRequest{}
	for i := from; i < to; i++ {
		version, data, err := r.change(i, 1)
		if err != nil {
			return err
		}
		t := &pb.Transaction{Writes: []*pb.Write{{
			On: &pb.Basis{Lease: r.leases[i], Version: version - 1}, Schema: new(int32), Set: map[string]string{r.part: string(data)},
		}}}
		t.RequestId = r.ids[i] + "-" + strconv.FormatInt(version, 10)
		request.Transactions = append(request.Transactions, t)
	}
	reply := new(pb.CommitResponse)
	err := r.client.call(ctx, custodyv1connect.CustodyServiceCommitProcedure, request, reply)
	for k, outcome := range reply.GetOutcomes() {
		if outcome.Error != nil {
			return errors.New(outcome.Error.Message)
		}
		err = r.note(from+k, 1, err)
	}
	return err
}

func remoteSave(ctx context.Context, s *site) (*trial, error) {
	r, err := openRemote(ctx, s, s.scaled(remoteCallers))
	if err != nil {
		return nil, err
	}
	return &trial{workers: len(r.ids), verify: r.verify, op: func(ctx context.Context, i int) error { return r.save(ctx, i, i+1) }}, nil
}

func remoteFlush(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(flushed)
	r, err := openRemote(ctx, s, n)
	if err != nil {
		return nil, err
	}
	return &trial{workers: 1, units: n, verify: r.verify, op: func(ctx context.Context, _ int) error {
		return inBatches(ctx, n, remoteBatch, remoteCalls, r.save)
	}}, nil
}
