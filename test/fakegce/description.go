package fakegce

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// description is the Compute API's discovery document, as Google publishes it in its Go module.
type description struct {
	ServicePath string
	Parameters  map[string]*schema
	Schemas     map[string]*schema
	Resources   map[string]struct{ Methods map[string]*method }
}

type method struct {
	HTTPMethod, Path  string
	Parameters        map[string]*schema
	Request, Response *schema
}

type schema struct {
	Ref                             string `json:"$ref"`
	Type, Format, Pattern, Location string
	Enum                            []string
	Properties                      map[string]*schema
	Items, AdditionalProperties     *schema
}

var loadDescription = sync.OnceValues(func() (*description, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output()
	if err != nil {
		return nil, fmt.Errorf("find the module google.golang.org/api: %w", err)
	}
	data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "compute", "v1", "compute-api.json"))
	if err != nil {
		return nil, err
	}
	d := &description{}
	return d, json.Unmarshal(data, d)
})

// checkRequest returns the ways in which a request does not conform to the description.
func (d *description) checkRequest(m *method, r *http.Request, body []byte) error {
	var errs []error
	for name, parameter := range m.Parameters {
		if parameter.Location == "path" {
			errs = append(errs, d.check(name, parameter, r.PathValue(name)))
		}
	}
	for name := range r.URL.Query() {
		if m.Parameters[name] == nil && d.Parameters[name] == nil {
			errs = append(errs, fmt.Errorf("unknown parameter %s", name))
		}
	}
	if m.Request != nil {
		errs = append(errs, d.checkJSON(m.Request, body))
	}
	return errors.Join(errs...)
}

func (d *description) checkJSON(s *schema, data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	return d.check(s.Ref, s, value)
}

func (d *description) check(path string, s *schema, value any) error {
	if s == nil {
		return fmt.Errorf("%s is not described", path)
	}
	if s.Ref != "" {
		s = d.Schemas[s.Ref]
	}
	var errs []error
	fits := false
	switch value := value.(type) {
	case map[string]any:
		fits = s.Type == "object"
		for key, field := range value {
			described := s.Properties[key]
			if described == nil {
				described = s.AdditionalProperties
			}
			errs = append(errs, d.check(path+"."+key, described, field))
		}
	case []any:
		fits = s.Type == "array"
		for _, item := range value {
			errs = append(errs, d.check(path+"[]", s.Items, item))
		}
	case string:
		_, notNumber := strconv.ParseUint(value, 10, 64)
		fits = s.Type == "string" && (s.Enum == nil || slices.Contains(s.Enum, value)) &&
			(s.Pattern == "" || regexp.MustCompile("^(?:"+s.Pattern+")$").MatchString(value)) &&
			(!strings.HasSuffix(s.Format, "int64") || notNumber == nil)
	case float64:
		fits = s.Type == "integer" || s.Type == "number"
	case bool:
		fits = s.Type == "boolean"
	}
	if !fits {
		return fmt.Errorf("%s cannot be %.80s", path, fmt.Sprint(value))
	}
	return errors.Join(errs...)
}
