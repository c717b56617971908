package hub

import "github.com/spokelet/spokelet/pkg/hub/importer"

func init() { jobs["import"], jobs["cluster-api"] = importer.New, importer.NewClusterAPI }
