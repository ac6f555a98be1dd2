// The host's own account: its timer lock, its keys, the deployed package, the scaler's state, and the workers' blobs.

param name string
param location string
param principalId string

@description('Whether any scaler drains.')
param drains bool

var roles = {
  storageBlobDataOwner: 'b7e6dc6d-f1e8-4753-8033-0f276bb0955b'
  // The host writes its diagnostic events to a table.
  storageTableData: '0a9a7e1f-b9d0-4cc4-a60d-0319b160aaa3'
}

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: name
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowSharedKeyAccess: false
    allowBlobPublicAccess: false
    defaultToOAuthAuthentication: true
    minimumTlsVersion: 'TLS1_2'
    supportsHttpsTrafficOnly: true
  }

  resource blobs 'blobServices' = {
    name: 'default'
    // The state is rewritten on every tick, and either of these would keep each copy.
    properties: { isVersioningEnabled: false, deleteRetentionPolicy: { enabled: false } }

    resource packages 'containers' = {
      name: 'packages'
    }

    // The scaler could create it, but the workers' role can be assigned only on a container that exists.
    resource workers 'containers' = if (drains) {
      name: 'queue-scaler-workers'
    }
  }
}

resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in items(roles): {
    scope: account
    name: guid(account.id, principalId, role.value)
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role.value)
      principalId: principalId
      principalType: 'ServicePrincipal'
    }
  }
]

output packagesUrl string = '${account.properties.primaryEndpoints.blob}${account::blobs::packages.name}'
output workersContainerId string = drains ? account::blobs::workers.id : ''
