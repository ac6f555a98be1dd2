// queue-scaler on Flex Consumption, with one identity and no secrets. Deploy it with deploy.sh.

import { scaler, groupRole } from 'modules/types.bicep'
import { allGrants, groupOf } from 'modules/grants.bicep'

@description('Starts each resource\'s name. Lower-case letters, digits and hyphens.')
@minLength(2)
@maxLength(18) // With the suffix, this fits the 32 characters that make up the host's ID.
param name string = 'queue-scaler'

param location string = resourceGroup().location

@description('Each becomes app settings, and roles on exactly its queues and its target.')
@maxLength(350) // A template holds at most 800 resources, and a scaler takes two role assignments or more.
param scalers scaler[] = []

@description('More app settings, which win over those made from `scalers`. No secrets: use Key Vault references.')
param settings object = {}

@description('Roles on whole resource groups, for scalers that are given in `settings`.')
param groupRoles groupRole[] = []

@description('The timer: six fields, seconds first.')
param schedule string = '*/15 * * * * *'

@description('Who is told when ticks stop or fail.')
param alertEmails string[] = []

@description('Settings that were changed by hand and are to survive this deployment. deploy.sh fills this in.')
@secure()
param keptSettings object = {}

var appName = '${name}-${uniqueString(resourceGroup().id)}'
var storageName = 'qscaler${uniqueString(resourceGroup().id, name)}'
var grants = allGrants(scalers, groupRoles)
var drains = !empty(filter(scalers, s => s.?drain ?? false)) || !empty(filter(groupRoles, group => group.?drain ?? false))
var groups = union(map(grants, grant => groupOf(grant.scope)), [])

// User-assigned, so that its roles can exist before the app does.
resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: appName
  location: location
}

module storage 'modules/storage.bicep' = {
  name: '${name}-storage'
  params: { name: storageName, location: location, principalId: identity.properties.principalId, drains: drains }
}

module monitoring 'modules/monitoring.bicep' = {
  name: '${name}-monitoring'
  params: { name: appName, location: location, principalId: identity.properties.principalId, alertEmails: alertEmails }
}

module access 'modules/access.bicep' = [
  for group in groups: {
    name: 'queue-scaler-access-${uniqueString(appName)}'
    scope: resourceGroup(split(group, '/')[2], split(group, '/')[4])
    params: {
      principalId: identity.properties.principalId
      grants: filter(grants, grant => groupOf(grant.scope) == group)
    }
  }
]

module app 'modules/app.bicep' = {
  name: '${name}-app'
  params: {
    name: appName
    location: location
    tags: { 'queue-scaler': name }
    identityId: identity.id
    packagesUrl: storage.outputs.packagesUrl
  }
}

module configuration 'modules/configuration.bicep' = {
  name: '${name}-settings'
  dependsOn: [app]
  params: {
    app: {
      name: appName
      clientId: identity.properties.clientId
      cloud: environment().name
      schedule: schedule
      storageName: storageName
      storageSuffix: environment().suffixes.storage
      insightsConnectionString: monitoring.outputs.connectionString
    }
    scalers: scalers
    extra: settings
    kept: keptSettings
  }
}

output appName string = appName
output appUrl string = app.outputs.url

@description('The identity that reads the queues and scales the targets.')
output identityId string = identity.id
output identityClientId string = identity.properties.clientId
output identityPrincipalId string = identity.properties.principalId

@description('The scope of the workers\' role for draining. Empty if no scaler drains.')
output workersContainerId string = storage.outputs.workersContainerId
