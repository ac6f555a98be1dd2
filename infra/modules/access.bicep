// The scaler's roles in one resource group.

param principalId string

@description('Each has a scope in this group, and a role: \'queue reader\' or a key of roles.json.')
param grants array

var roles = loadJsonContent('../roles.json')
var storageQueueDataReader = '19e7f393-937e-4f77-808e-94535e297925'
var customRoles = filter(union(map(grants, grant => grant.role), []), role => role != 'queue reader')

// An unsupported type of target fails here, and the error lists the keys that exist.
resource definitions 'Microsoft.Authorization/roleDefinitions@2022-04-01' = [
  for role in customRoles: {
    name: guid(toLower(resourceGroup().id), 'queue-scaler', role)
    properties: {
      // A role's name must be unique in the whole tenant.
      roleName: 'queue-scaler ${roles[role].label} (${uniqueString(toLower(resourceGroup().id))})'
      description: 'What queue-scaler needs for: ${roles[role].label}.'
      type: 'CustomRole'
      assignableScopes: [resourceGroup().id]
      permissions: [{ actions: roles[role].actions, dataActions: roles[role].?dataActions ?? [] }]
    }
  }
]

module assignments 'role-assignments.json' = {
  name: 'queue-scaler-assign-${uniqueString(principalId)}'
  dependsOn: [definitions]
  params: {
    principalId: principalId
    assignments: [
      for grant in grants: {
        scope: grant.scope
        role: grant.role == 'queue reader'
          ? storageQueueDataReader
          : guid(toLower(resourceGroup().id), 'queue-scaler', grant.role)
      }
    ]
  }
}
