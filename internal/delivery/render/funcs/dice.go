package funcs

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"text/template"
)

const (
	digits  = "0123456789"
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	symbols = " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// unseedable are the functions that draw on the system's randomness whatever we do.
var unseedable = []string{
	"bcrypt", "htpasswd", "encryptAES", "genPrivateKey", "genCA", "genCAWithKey",
	"genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
}

// Dice gives one rendering its random values. Each follows from Seed, the template
// file, the call, and how many equal calls came before it in that file. So a
// password outlives edits to the rest of a chart.
//
// How they follow must never change: every generated password would.
type Dice struct {
	Seed []byte
	// Rolled says that a random function was called, seedable or not.
	Rolled bool

	files []file
}

type file struct {
	name  string
	calls map[string]int
}

// Mark returns a template that tells the dice which file it is. Its lines and output are the same.
func Mark(name string, text []byte) []byte {
	return fmt.Appendf(nil, "{{enterFile %q}}%s{{leaveFile}}", name, text)
}

// Funcs returns the functions that replace Helm's.
func (d *Dice) Funcs() template.FuncMap {
	d.files = []file{{calls: map[string]int{}}}
	funcs := template.FuncMap{
		"enterFile":    func(name string) string { d.files = append(d.files, file{name, map[string]int{}}); return "" },
		"leaveFile":    func() string { d.files = d.files[:len(d.files)-1]; return "" },
		"randAlphaNum": d.text(letters + digits),
		"randAlpha":    d.text(letters),
		"randNumeric":  d.text(digits),
		"randAscii":    d.text(letters + digits + symbols),
		"randBytes":    func(count int) string { return base64.StdEncoding.EncodeToString(d.bytes("bytes", count)) },
		"randInt":      func(low, high int) int { return low + rand.New(d.roll("int", low, high)).IntN(high-low) },
		"uuidv4": func() string {
			b := d.bytes("uuid", 16)
			b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
			return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		},
		"shuffle": func(text string) string {
			runes := []rune(text)
			rand.New(d.roll("shuffle", text)).Shuffle(len(runes), reflect.Swapper(runes))
			return string(runes)
		},
	}
	for _, name := range unseedable {
		original := reflect.ValueOf(stock()[name])
		funcs[name] = reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
			d.Rolled = true
			return original.Call(args)
		}).Interface()
	}
	maps.Copy(funcs, ordered)
	return funcs
}

func (d *Dice) roll(function string, args ...any) *rand.ChaCha8 {
	d.Rolled = true
	in := d.files[len(d.files)-1]
	call := fmt.Sprintf("%q %q %v", in.name, function, args)
	in.calls[call]++
	mac := hmac.New(sha256.New, d.Seed)
	fmt.Fprintf(mac, "%d %s", in.calls[call], call)
	return rand.NewChaCha8([32]byte(mac.Sum(nil)))
}

func (d *Dice) bytes(function string, count int) []byte {
	data := make([]byte, count)
	_, _ = d.roll(function, count).Read(data)
	return data
}

func (d *Dice) text(alphabet string) func(int) string {
	return func(count int) string {
		random := rand.New(d.roll(alphabet, count))
		text := make([]byte, max(count, 0))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
}
