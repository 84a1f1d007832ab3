---
# The account `app` is made last. While it is absent no client can have written, so a restore is
# safe, and once it is there none runs again.
- name: Restore a backup, then make the account or change its password
  vars:
    restore: "{{ mysql_jobs | selectattr('purpose', 'eq', 'restore') | map(attribute='state') }}"
    loaded: "{{ mysql_primary.provisioned or restore_from is undefined or restore == ['Complete'] }}"
  block:
    - name: Look for the volume with the backup
      kubernetes.core.k8s_info:
        kind: PersistentVolumeClaim
        namespace: "{{ mysql_namespace }}"
        name: "{{ restore_from.cluster }}-mysql-backups"
      when: not loaded
      register: mysql_restore_claim

    - name: Start the restore
      kubernetes.core.k8s:
        definition: "{{ lookup('ansible.builtin.template', 'job.yaml.j2') }}"
      vars:
        job:
          name: "{{ mysql_name }}-restore"
          purpose: restore
          backups: "{{ restore_from.cluster }}-mysql-backups"
          env:
            SERVER: "{{ mysql_primary.ip }}"
            BACKUP: "{{ restore_from.backup | default('') }}"
      when: not loaded and restore == [] and mysql_restore_claim.resources != []

    # The account notes which version of the Secret it has, in the statement that sets it.
    - name: Set the password of the account `app`
      community.mysql.mysql_query:
        login_host: "{{ mysql_primary.ip }}"
        query:
          - CREATE DATABASE IF NOT EXISTS app
          - CREATE USER IF NOT EXISTS app ACCOUNT LOCK
          - GRANT ALL ON app.* TO app
          - ALTER USER app IDENTIFIED BY %(password)s ACCOUNT UNLOCK ATTRIBUTE %(note)s
        named_args: >-
          {{ {'password': mysql_app_password | b64decode, 'note': {'secret': mysql_secret_version} | to_json} }}
      when: loaded
      timeout: 15
      changed_when: true
      no_log: true
      register: mysql_account

- name: Offer the cluster to clients
  when: mysql_account is not skipped
  block:
    - name: Announce the password
      ansible.builtin.import_tasks: announce.yml
      vars:
        reason: PasswordSet
        message: The account app has the password in the Secret {{ secret_name }}

    - name: See the account
      ansible.builtin.import_tasks: probe.yml

    - name: Point the Services
      ansible.builtin.import_tasks: route.yml
