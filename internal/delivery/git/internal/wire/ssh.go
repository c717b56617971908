package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	hostdb "github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

type sshLink struct{ client *ssh.Client }

func dialSSH(ctx context.Context, r remote) (link, error) {
	host, port := r.url.Hostname(), cmp.Or(r.url.Port(), "22")
	address := net.JoinHostPort(host, port)
	advice := fmt.Sprintf("put the output of `ssh-keyscan -p %s %s` in the Secret's key known_hosts, after checking it with the server's owner", port, host)
	if r.value(keyKnownHosts) == "" {
		return nil, fmt.Errorf("the host key of %s cannot be verified without known_hosts: %s", address, advice)
	}
	known, err := readKnownHosts(r.lines(keyKnownHosts))
	if err != nil {
		return nil, fmt.Errorf("known_hosts cannot be read (%w): %s", err, advice)
	}
	signer, err := r.signer()
	if err != nil {
		return nil, err
	}
	verified := make(chan error, 1)
	config := &ssh.ClientConfig{
		User: cmp.Or(r.url.User.Username(), r.value(keyUsername), defaultUser),
		Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		// A server has several keys, and must show one of a kind that is known.
		HostKeyAlgorithms: known.HostKeyAlgorithms(address),
		HostKeyCallback: func(name string, from net.Addr, key ssh.PublicKey) error {
			err := explainHostKey(known.HostKeyCallback()(name, from, key), address, key, advice)
			select {
			case verified <- err:
			default: // keys are exchanged again later
			}
			return err
		},
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	secured, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err == nil {
		return sshLink{ssh.NewClient(secured, channels, requests)}, nil
	}
	select {
	case refusal := <-verified:
		return nil, cmp.Or(refusal, fmt.Errorf("%s did not let in the key %s: check the URL's user, and add the public key to the repository's deploy keys (%w)", address, ssh.FingerprintSHA256(signer.PublicKey()), err))
	default:
		return nil, fmt.Errorf("no SSH connection to %s: check the URL's port, and that known_hosts is current (%w)", address, err)
	}
}

func (r remote) lines(key string) string {
	return strings.ReplaceAll(r.value(key), "\r\n", "\n") + "\n"
}

func (r remote) signer() (ssh.Signer, error) {
	if r.value(keyPrivateKey) == "" {
		return nil, errors.New("an SSH URL needs a private key: put one in the Secret's key ssh-privatekey")
	}
	signer, err := ssh.ParsePrivateKey([]byte(r.lines(keyPrivateKey)))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, errors.New("the Secret's ssh-privatekey has a passphrase: use a key without one")
	} else if err != nil {
		return nil, errors.New("the Secret's ssh-privatekey is not a private key: give the file that ssh-keygen wrote, not the .pub beside it")
	}
	return signer, nil
}

// readKnownHosts goes through a file, because the library reads nothing else.
func readKnownHosts(text string) (*hostdb.HostKeyDB, error) {
	file, err := os.CreateTemp("", "known_hosts")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	db, err := hostdb.NewDB(file.Name())
	if err != nil {
		// The library's words name the file, and so differ at every poll.
		return nil, errors.New("its lines must have the form HOST KEYTYPE KEY")
	}
	return db, nil
}

func explainHostKey(err error, address string, key ssh.PublicKey, advice string) error {
	shown := key.Type() + " " + ssh.FingerprintSHA256(key)
	unknown, ok := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return fmt.Errorf("the host key of %s (%s) is refused: %w", address, shown, err)
	case len(unknown.Want) == 0:
		return fmt.Errorf("the host key of %s (%s) is not in known_hosts: %s", address, shown, advice)
	}
	return fmt.Errorf("the host key of %s (%s) differs from the one in known_hosts, so this may be another server: if the key was changed, %s", address, shown, advice)
}

func (l sshLink) close() { _ = l.client.Close() }

func (l sshLink) start(ctx context.Context, r remote) (conversation, error) {
	t := &sshTalk{stop: context.AfterFunc(ctx, l.close)}
	channel, requests, err := l.client.OpenChannel("session", nil)
	if err != nil {
		t.stop()
		return nil, err
	}
	go ssh.DiscardRequests(requests)
	t.channel = channel
	// A server that ignores this speaks version 0.
	_, _ = channel.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{"GIT_PROTOCOL", "version=2"}))
	command := service + " '" + strings.ReplaceAll(r.url.Path, "'", `'\''`) + "'"
	if ok, err := channel.SendRequest("exec", true, ssh.Marshal(struct{ Command string }{command})); !ok {
		t.stop()
		return nil, cmp.Or(err, fmt.Errorf("%s does not run %s: check the repository's URL", r.url.Host, service))
	}
	return t, nil
}

type sshTalk struct {
	channel ssh.Channel
	stop    func() bool
	ended   error
}

// Read takes the stream's end as a failure, because every answer marks its own end.
func (t *sshTalk) Read(p []byte) (int, error) {
	n, err := t.channel.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if t.ended == nil {
		said, _ := io.ReadAll(io.LimitReader(t.channel.Stderr(), 4096))
		t.ended = fmt.Errorf("the Git server hung up: check the URL's path, and that the key may read this repository. It said: %s", cmp.Or(string(said), "nothing"))
	}
	return n, t.ended
}

func (t *sshTalk) send(request []byte, _ bool) error {
	_, err := t.channel.Write(request)
	return err
}

func (t *sshTalk) end() {
	_, _ = io.WriteString(t.channel, flush) // lets the server's git exit without a complaint
	_ = t.channel.Close()
	t.stop()
}
