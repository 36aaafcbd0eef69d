package cdk

import (
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
)

// StandingConfigPath is where a standing worker's image must have the configuration file, if the deployment has one.
const StandingConfigPath = "/etc/sluice/sluice.yaml"

// Standing is what a container of your own needs to run sluice worker, or a program that calls App.Work.
type Standing struct {
	// Environment holds no secret, only their names.
	Environment *map[string]*string
	// Vpc, Subnets and SecurityGroups let it reach Redis. They are nil where the functions run outside any VPC.
	Vpc            awsec2.IVpc
	Subnets        *awsec2.SubnetSelection
	SecurityGroups *[]awsec2.ISecurityGroup
}

// GrantStandingWorker gives the role that a container runs as what the two worker functions may do, and gives its settings.
func (s *Sluice) GrantStandingWorker(role awsiam.IRole) Standing {
	d := s.deployment
	d.letUseStores(worker, role)
	d.grantConfigured(role)
	standing := Standing{Environment: d.environment(StandingConfigPath)}
	if d.vpc != nil {
		standing.Vpc, standing.Subnets, standing.SecurityGroups = d.vpc, privateSubnets(), &[]awsec2.ISecurityGroup{d.clients}
	}
	return standing
}
