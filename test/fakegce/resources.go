package fakegce

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

const maxMetadataValue = 262144

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// Instance is the part of an instance that the server keeps.
type Instance struct {
	ID       string            `json:"id,omitempty"`
	Name     string            `json:"name"`
	Status   string            `json:"status,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Metadata struct {
		Items []struct {
			Key   string `json:"key"`
			Value string `json:"value"`
		} `json:"items,omitempty"`
	} `json:"metadata"`
	NetworkInterfaces []struct {
		NetworkIP     string `json:"networkIP,omitempty"`
		AccessConfigs []struct {
			NatIP string `json:"natIP,omitempty"`
		} `json:"accessConfigs,omitempty"`
	} `json:"networkInterfaces,omitempty"`
}

// StartupScript returns what the instance would run at each boot.
func (i Instance) StartupScript() string {
	for _, item := range i.Metadata.Items {
		if item.Key == "startup-script" {
			return item.Value
		}
	}
	return ""
}

// provision gives the instance an ID that is too large for an int64, and addresses that are reserved for
// documentation.
func (i *Instance) provision(serial uint64) {
	i.ID, i.Status = strconv.FormatUint(math.MaxInt64+serial, 10), "PROVISIONING"
	for n, nic := range i.NetworkInterfaces {
		i.NetworkInterfaces[n].NetworkIP = fmt.Sprint("192.0.2.", serial%256)
		for a := range nic.AccessConfigs {
			nic.AccessConfigs[a].NatIP = fmt.Sprint("203.0.113.", serial%256)
		}
	}
}

type object = map[string]any

type operation struct {
	Name         string `json:"name"`
	Type         string `json:"operationType"`
	Status       string `json:"status"`
	Error        object `json:"error,omitempty"`
	ErrorCode    int    `json:"httpErrorStatusCode,omitempty"`
	ErrorMessage string `json:"httpErrorMessage,omitempty"`

	target string
	fault  Fault
	effect func()
}

func (op *operation) end() {
	if op.Status == "DONE" {
		return
	}
	op.Status = "DONE"
	op.effect()
	if f := op.fault; f.Late {
		op.ErrorCode, op.ErrorMessage = f.Code, strings.ToUpper(http.StatusText(f.Code))
		op.Error = object{"errors": []object{{"code": f.Reason, "message": f.Message}}}
	}
}

func (f Fault) refuses() bool { return f.Code != 0 && !f.Late }

// write sends the error that all of Google's JSON APIs share.
func (f Fault) write(w http.ResponseWriter) {
	w.WriteHeader(f.Code)
	_ = json.NewEncoder(w).Encode(object{"error": object{
		"code": f.Code, "message": f.Message,
		"errors": []object{{"domain": "global", "reason": f.Reason, "message": f.Message}},
	}})
}
